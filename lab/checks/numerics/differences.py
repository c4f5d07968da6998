"""Counts how far one stream of numbers is from another, a piece at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_LARGEST = float(np.finfo(np.float64).max)
_NUMBERS = "different numbers"


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    ulp: float | None = None
    rtol: float | None = None
    atol: float | None = None
    strict_nan: bool = False

    @property
    def exact(self) -> bool:
        return self.ulp is None and self.rtol is None and self.atol is None


@dataclass(frozen=True)
class Spot:
    """One element, and the size of its error."""

    where: str
    value: str
    reference: str
    size: float = 0.0

    def __str__(self) -> str:
        return f"{self.where} is {self.value}, and {self.reference} in the reference"


Describe = Callable[[int], tuple[str, str, str]]
"""Gives the place, the value and the reference of an element of a piece."""


class Differences:
    def __init__(self, tolerance: Tolerance) -> None:
        self.tolerance = tolerance
        self.elements = self.differing = self.beyond = 0
        self.largest: dict[str, Spot] = {}
        """By measure: abs, rel and ulp."""
        self.first: dict[str, Spot] = {}
        """The first element that fails, by cause."""
        self.other_nans = 0
        """Pairs of NaNs that differ in sign or payload."""
        self.other_nan: Spot | None = None

    @property
    def numbers_differ(self) -> Spot | None:
        """The first finite pair that is beyond the tolerance."""
        return self.first.get(_NUMBERS)

    def add_arrays(self, values: Array, references: Array, describe: Describe) -> None:
        self.elements += len(values)
        bits = f"u{values.itemsize}"
        at = np.flatnonzero(values.view(bits) != references.view(bits))
        if len(at):
            self.add_unequal(values[at], references[at], values.dtype, lambda i: describe(int(at[i])))

    def add_unequal(self, values: Array, references: Array, unit: np.dtype[Any], describe: Describe) -> None:
        """Pairs that are known not to be the same, unless both are NaN. ULPs are those of `unit`."""
        with np.errstate(all="ignore"):
            a, b = values.astype(np.float64), references.astype(np.float64)
            if values.dtype.kind in "iu":
                gap = ulps = _distance(values, references)
            else:
                gap, ulps = np.minimum(np.abs(a - b), _LARGEST), _ulps(values, references, unit)
            relative = np.where(gap == 0, 0, np.minimum(gap / np.abs(np.where(b == 0, a, b)), _LARGEST))
            finite = np.isfinite(a) & np.isfinite(b)
            near = np.zeros(len(a), bool)
            if self.tolerance.ulp is not None:
                near |= ulps <= self.tolerance.ulp
            if self.tolerance.rtol is not None or self.tolerance.atol is not None:
                near |= gap <= (self.tolerance.atol or 0) + (self.tolerance.rtol or 0) * np.abs(b)
        nans = np.isnan(a).astype(int) + np.isnan(b)
        bits = f"u{values.itemsize}"
        other_nans = (nans == 2) & (values.view(bits) != references.view(bits))
        self.other_nans += int(np.count_nonzero(other_nans))
        if self.other_nan is None and other_nans.any():
            self.other_nan = Spot(*describe(int(other_nans.argmax())))
        # x86 and Arm give their default NaN opposite signs, so by default any NaN equals any other.
        other_nans &= self.tolerance.strict_nan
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
                self.first[cause] = Spot(*describe(int(mask.argmax())))
        if not finite.any():
            return
        for measure, sizes in {"abs": gap, "rel": relative, "ulp": ulps}.items():
            worst = int(np.where(finite, sizes, -1).argmax())
            if measure not in self.largest or sizes[worst] > self.largest[measure].size:
                self.largest[measure] = Spot(*describe(worst), float(sizes[worst]))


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
