"""Counts how far one stream of numbers is from another, a piece at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_LARGEST = float(np.finfo(np.float64).max)
_NUMBERS = "different numbers"


@dataclass(frozen=True)
class Difference:
    """One element that differs from the reference, and the size of its error."""

    where: str
    value: str
    reference: str
    size: float = 0.0

    def __str__(self) -> str:
        return f"{self.where} is {self.value}, and {self.reference} in the reference"


Describe = Callable[[int], tuple[str, str, str]]
"""Gives the place, the value and the reference of an element of a piece."""


@dataclass(kw_only=True)
class Differences:
    """Counts the elements that differ and keeps the worst. Its first four fields are the tolerance."""

    ulp: float | None
    rtol: float | None
    atol: float | None
    strict_nan: bool

    elements: int = 0
    differing: int = 0
    beyond: int = 0
    largest: dict[str, Difference] = field(default_factory=dict)
    """By measure: abs, rel and ulp."""
    first: dict[str, Difference] = field(default_factory=dict)
    """The first element that fails, by cause."""
    other_nans: int = 0
    """Pairs of NaNs that differ in sign or payload."""
    other_nan: Difference | None = None

    @property
    def is_exact(self) -> bool:
        return self.ulp is None and self.rtol is None and self.atol is None

    @property
    def numbers_differ(self) -> Difference | None:
        """The first finite pair that is beyond the tolerance."""
        return self.first.get(_NUMBERS)

    def add_arrays(self, values: Array, references: Array, describe: Describe) -> None:
        self.elements += len(values)
        bits = f"u{values.itemsize}"
        at = np.flatnonzero(values.view(bits) != references.view(bits))
        if len(at):
            self.add_unequal(values[at], references[at], values.dtype, lambda i: describe(int(at[i])))

    def add_unequal(self, values: Array, references: Array, unit: np.dtype[Any], describe: Describe) -> None:
        """Count pairs that differ or are both NaN. ULPs are measured in the type `unit`."""
        with np.errstate(all="ignore"):
            a, b = values.astype(np.float64), references.astype(np.float64)
            if values.dtype.kind in "iu":
                gap = ulps = _distance(values, references)
            else:
                gap, ulps = np.minimum(np.abs(a - b), _LARGEST), _ulps(values, references, unit)
            relative = np.where(gap == 0, 0, np.minimum(gap / np.abs(np.where(b == 0, a, b)), _LARGEST))
            finite = np.isfinite(a) & np.isfinite(b)
            near = np.zeros(len(a), bool)
            if self.ulp is not None:
                near |= ulps <= self.ulp
            if self.rtol is not None or self.atol is not None:
                near |= gap <= (self.atol or 0) + (self.rtol or 0) * np.abs(b)
        nans = np.isnan(a).astype(int) + np.isnan(b)
        bits = f"u{values.itemsize}"
        other_nans = (nans == 2) & (values.view(bits) != references.view(bits))
        self.other_nans += int(np.count_nonzero(other_nans))
        if self.other_nan is None and other_nans.any():
            self.other_nan = Difference(*describe(int(other_nans.argmax())))
        # x86 and Arm give their default NaN opposite signs, so by default any NaN equals any other.
        other_nans &= self.strict_nan
        failures = {
            "NaN against a number": nans == 1,
            "infinity against another value": ~finite & (nans == 0),
            "different NaNs": other_nans,
            _NUMBERS: finite & ~near,
        }
        self.differing += int(np.count_nonzero((nans < 2) | other_nans))
        for cause, mask in failures.items():
            self.beyond += int(np.count_nonzero(mask))
            if cause not in self.first and mask.any():
                self.first[cause] = Difference(*describe(int(mask.argmax())))
        if not finite.any():
            return
        for measure, sizes in {"abs": gap, "rel": relative, "ulp": ulps}.items():
            worst = int(np.where(finite, sizes, -1).argmax())
            if measure not in self.largest or sizes[worst] > self.largest[measure].size:
                self.largest[measure] = Difference(*describe(worst), float(sizes[worst]))


def _distance(a: Array, b: Array) -> Array:
    """|a - b| for integers. Unsigned arithmetic wraps to the right answer where signed would overflow."""
    distance: Array = np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)
    return distance.astype(np.float64)


def _ulps(values: Array, references: Array, unit: np.dtype[Any]) -> Array:
    """How many steps of `unit` lie between each pair."""
    a, b = values.astype(unit), references.astype(unit)
    return np.where(np.isfinite(a) & np.isfinite(b), _distance(_rank(a), _rank(b)), _LARGEST)


def _rank(values: Array) -> Array:
    bits = values.view(f"i{values.itemsize}")
    return np.where(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)
