"""The inputs and results of measuring a function's accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lab.checks.numerics.names import Abi, Type

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Function:
    """A function to measure: how to call it, its reference, and its error bound."""

    symbol: str
    reference: str
    type: Type
    abi: Abi
    lanes: int | None
    """None for as many as the register holds."""
    bound: float
    domain: tuple[Interval, Interval]
    """For each argument; the ends are values of `type`."""

    @property
    def size(self) -> int:
        return 4 if self.type == "f32" else 8


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One lane of one call: its input, result and exact value as hex floats, and its error."""

    input: str
    lane: int
    result: str
    exact: str
    ulps: float
    place: int
    """Its position among the inputs, which settles ties."""
    wrong: Literal["NaN", "infinity", "sign of zero"] | None


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What the meter reports of one function. The fields are the keys of its JSON."""

    ending: Literal["done", "exited", "killed", "hung", "missing", "lost"]
    """`lost`: the driver ended before it reported on this function."""
    code: int = 0
    """The exit status or the signal."""
    last_call: str | None = None
    """Lane 0 of the call that never returned."""
    lanes: int = 0
    inputs: int = 0
    over: int = 0
    """How many results are beyond the bound."""
    faults: int = 0
    """How many have a wrong NaN, infinity or sign of zero."""
    largest: Sample | None = None
    fault: Sample | None = None
    plot: tuple[tuple[int, float, float], ...] = ()
    """(bucket, input, error) for the worst input in each stretch of the domain."""


@dataclass(frozen=True)
class DriverFailure:
    """Why the driver did not finish: the library would not load, or the check ran out of time."""

    reason: str
    signal: str | None = None


def combine(parts: Sequence[Measurement]) -> Measurement:
    """Merge the measurements of a sweep's parts. Their order makes no difference."""
    end = next((part for part in parts if part.ending != "done"), parts[0])
    points = sorted((point for part in parts for point in part.plot), key=lambda point: (point[2], point[1]))
    return replace(
        end,
        lanes=max(part.lanes for part in parts),
        inputs=sum(part.inputs for part in parts),
        over=sum(part.over for part in parts),
        faults=sum(part.faults for part in parts),
        largest=min((p.largest for p in parts if p.largest), key=lambda s: (-s.ulps, s.place), default=None),
        fault=min((p.fault for p in parts if p.fault), key=lambda s: s.place, default=None),
        plot=tuple(sorted({point[0]: point for point in points}.values())),
    )
