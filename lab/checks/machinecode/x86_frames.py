"""What x86_64 instructions do to the stack."""

import re
from collections import deque
from collections.abc import Sequence

from lab.checks.machinecode.frames import Frame, FrameStep, Op, Value, set_from, walk
from lab.checks.machinecode.x86_features import Instruction, instructions

_STOPS = re.compile(r"l?ret[wlq]?|iret[wlq]?|sysret[lq]?|ud[012][blq]?")
_PUSH_OR_POP = re.compile(r"(push|pop)f?([wq]?)")
_ARITHMETIC = re.compile(r"(add|sub|and|lea|mov|cmp)(?:abs)?[lq]?")
_ADDRESS = re.compile(r"(-?\w*)\((%\w+)\)")
_LOOK_BACK = 32


def frame(code: bytes) -> Frame:
    """The stack frame of the function whose machine code is `code`."""
    steps: list[FrameStep] = []
    recent: deque[Instruction] = deque(maxlen=_LOOK_BACK)
    has_frame_pointer, pushed_rbp = False, -1
    for instruction in instructions(code):
        offset, size, mnemonic, operands, _ = instruction
        mnemonic = mnemonic.rpartition(" ")[2]  # Without a prefix, such as notrack.
        if mnemonic.startswith(("j", "loop", "ljmp")):
            steps.append(_jump(instruction, conditional="jmp" not in mnemonic))
        elif "call" in mnemonic and mnemonic != "syscall":
            steps.append(FrameStep(offset, Op.CALL))
        elif mnemonic.startswith("p") and (found := _PUSH_OR_POP.fullmatch(mnemonic)):
            size = 2 if found[2] == "w" else 8
            steps.append(FrameStep(offset, Op.GROW, size if found[1] == "push" else -size))
            if (found[1], operands) == ("push", "%rbp"):
                pushed_rbp = len(steps)
        elif operands.endswith(", %rsp"):
            if step := _arithmetic_step(instruction, list(recent)):
                steps.append(step)
        elif operands == "%rsp, %rbp":
            has_frame_pointer |= mnemonic == "movq" and pushed_rbp == len(steps)
        elif _STOPS.fullmatch(mnemonic):
            steps.append(FrameStep(offset, Op.STOP))
        recent.append(instruction)
    return walk(steps, size=len(code), entry_depth=8, has_frame_pointer=has_frame_pointer)


def _jump(instruction: Instruction, *, conditional: bool) -> FrameStep:
    offset, size, _, operands, _ = instruction
    if not operands[:1].isdigit():
        return FrameStep(offset, Op.INDIRECT)
    # In an object file, a jump to another section has no distance yet.
    known = (target := int(operands, 0)) != offset + size or size == 2
    return FrameStep(offset, Op.BRANCH if conditional else Op.JUMP, 0, target if known else None)


def _parse(instruction: Instruction) -> tuple[str, str, str]:
    """Return the operation ("" unless it is one that is tracked), the source and the destination."""
    _, _, mnemonic, operands, _ = instruction
    found = _ARITHMETIC.fullmatch(mnemonic)
    source, _, destination = operands.rpartition(", ")
    return found[1] if found else "", source, destination


def _arithmetic_step(instruction: Instruction, before: Sequence[Instruction]) -> FrameStep | None:
    """Return the effect of an instruction whose destination is the stack pointer."""
    (operation, source, _), offset = _parse(instruction), instruction[0]
    if operation == "lea":
        address = _ADDRESS.fullmatch(source)
        return FrameStep(offset, Op.GROW, -_number(address[1])) if address and address[2] == "%rsp" else None
    if not operation or (operation, source) == ("mov", "%rbp"):
        return None
    value = _value(source, offset, before)
    if operation in ("mov", "cmp"):
        return set_from(offset, value, Op.SET if operation == "mov" else Op.PROBE)
    if value is None or value.anchor is not None:
        return FrameStep(offset, Op.DYNAMIC) if operation == "sub" else None
    if operation == "and":
        return FrameStep(offset, Op.ALIGN, -value.amount) if value.amount < 0 else None
    return FrameStep(offset, Op.GROW, value.amount if operation == "sub" else -value.amount)


def _value(operand: str, offset: int, before: Sequence[Instruction]) -> Value | None:
    """What `operand` holds at `offset`, if the instructions just `before` it tell."""
    if operand.startswith("$"):
        return Value(_number(operand[1:]))
    if (register := _register(operand)) in (None, "sp"):
        return Value(0, offset) if register else None
    for index, writer in reversed(list(enumerate(before))):
        at, _, mnemonic, _, _ = writer
        if "call" in mnemonic:
            return None
        operation, source, destination = _parse(writer)
        if _register(destination) != register or operation == "cmp":
            continue
        earlier = before[:index]
        if operation == "mov":
            return _value(source, at, earlier)
        if operation == "lea" and (address := _ADDRESS.fullmatch(source)):
            left, right = _value(address[2], at, earlier), _number(address[1])
        elif operation in ("add", "sub"):
            left, other = _value(operand, at, earlier), _value(source, at, earlier)
            if other is None or other.anchor is not None:
                return None
            right = other.amount if operation == "add" else -other.amount
        else:
            return None
        return None if left is None else Value(left.amount + right, left.anchor)
    return None


def _register(operand: str) -> str | None:
    """One name for a general register at any width: `a` for %rax and %al, `r8` for %r8d."""
    found = re.fullmatch(r"%(?:(r\d+)[dwb]?|[re]?([abcd])[xlh]|[re]?([sd]i|[sb]p)l?)", operand)
    return found and (found[1] or found[2] or found[3])


def _number(text: str) -> int:
    number = int(text or "0", 0)
    return number - (1 << 64) if number >= 1 << 63 else number
