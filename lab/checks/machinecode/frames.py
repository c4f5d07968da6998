"""A function's stack frame, from what each instruction does to the stack pointer along each path."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class Op(Enum):
    """What an instruction does to the stack pointer or the flow of control."""

    GROW = auto()
    """By `amount` bytes, which is negative where it shrinks."""
    ALIGN = auto()
    """To a multiple of `amount`."""
    SET = auto()
    """To `amount` bytes deeper than it was at the offset `at`."""
    DYNAMIC = auto()
    """By an amount that is only known at run time."""
    PROBE = auto()
    """Compare with the limit of a loop that touches each page: a SET, or DYNAMIC if `at` is None."""
    CALL = auto()
    BRANCH = auto()
    """To the offset `at`, or on to the next instruction."""
    JUMP = auto()
    INDIRECT = auto()
    STOP = auto()


class FrameStep(NamedTuple):
    """One instruction's `Op`, at its `offset` in the function."""

    offset: int
    op: Op
    amount: int = 0
    at: int | None = None


class Value(NamedTuple):
    """What a register holds: a constant, plus the stack pointer as it was at the offset `anchor`, if any."""

    amount: int
    anchor: int | None = None


@dataclass(frozen=True, slots=True)
class Frame:
    """The measured stack frame of one function."""

    size: int
    """Bytes, counted as GCC's -fstack-usage does: with x86's return address, without its red zone."""
    is_dynamic: bool
    """It also has an alloca or a variable-length array, which `size` leaves out."""
    is_leaf: bool
    has_frame_pointer: bool


_SMALLEST_PROBE_INTERVAL = 1024
_LONGEST_PROBE_LOOP = 40


def set_from(offset: int, value: Value | None, op: Op = Op.SET) -> FrameStep:
    """The step for an instruction that takes the stack pointer to `value`."""
    if value is None or value.anchor is None:
        return FrameStep(offset, Op.PROBE if op is Op.PROBE else Op.DYNAMIC)
    return FrameStep(offset, op, -value.amount, value.anchor)


def walk(steps: list[FrameStep], *, size: int, entry_depth: int, has_frame_pointer: bool) -> Frame:
    """Follow every path through `steps` and return the frame. `size` is the function's size in bytes."""
    steps = _without_probe_loops(steps)
    offsets = [step.offset for step in steps]
    depths: list[int | None] = [None] * len(steps)
    deepest, at_tables, at_calls = entry_depth, [], []
    queue, unreached = deque([(0, entry_depth)]), 0
    while queue:
        index, depth = queue.popleft()
        while index < len(steps) and depths[index] is None:
            depths[index] = depth
            _, op, amount, at = steps[index]
            index += 1
            if op is Op.GROW:
                depth += amount
            elif op is Op.ALIGN:
                depth += -depth % amount
            elif op is Op.SET and at is not None:
                anchored = depths[bisect_left(offsets, at)]
                depth = (depth if anchored is None else anchored) + amount
            elif op is Op.CALL:
                # It may never return, so what follows is trusted only if no branch leads there.
                at_calls.append(depth)
                queue.append((index, depth))
                break
            elif op is Op.INDIRECT:
                at_tables.append(depth)
                break
            elif op is not Op.DYNAMIC:
                if at is not None and 0 <= at < size:
                    queue.appendleft((bisect_left(offsets, at), depth))
                if op is not Op.BRANCH:
                    break
            deepest = max(deepest, depth)
        while not queue and unreached < len(steps):
            # Only a jump table or an exception leads to what is left.
            if depths[unreached] is None:
                queue.append((unreached, max(at_tables) if at_tables else min(at_calls, default=entry_depth)))
            unreached += 1
    return Frame(deepest, any(step.op is Op.DYNAMIC for step in steps), not at_calls, has_frame_pointer)


def _without_probe_loops(steps: list[FrameStep]) -> list[FrameStep]:
    """Replace each loop that takes a frame page by page, for -fstack-clash-protection, by its effect."""
    looped: set[int] = set()
    for last, (offset, op, _, at) in enumerate(steps):
        if at is not None and offset - _LONGEST_PROBE_LOOP <= at < offset and op in (Op.BRANCH, Op.JUMP):
            body = [index for index in range(max(last - 4, 0), last) if steps[index].offset >= at]
            ops = {steps[index].op for index in body}
            if ops <= {Op.GROW, Op.PROBE, Op.BRANCH} and any(
                steps[index].op is Op.GROW and steps[index].amount >= _SMALLEST_PROBE_INTERVAL
                for index in body
            ):
                looped.update(body)
    kept = []
    for index, step in enumerate(steps):
        if step.op is Op.PROBE:
            if index in looped:
                kept.append(step._replace(op=Op.DYNAMIC if step.at is None else Op.SET))
        elif step.op is not Op.GROW or index not in looped:
            kept.append(step)
    return kept
