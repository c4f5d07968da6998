"""Ranges of float32 values."""

import math
import struct

_LARGEST = float.fromhex("0x1.fffffep127")


def rank(value: float) -> int:
    """Return the position of the nearest float32 among all bit patterns in order, as c/job.h does."""
    if math.isfinite(value):
        value = max(-_LARGEST, min(value, _LARGEST))
    bits: int = struct.unpack("<I", struct.pack("<f", value))[0]
    return bits ^ (0xFFFFFFFF if bits >> 31 else 0x80000000)


def of_rank(position: int) -> float:
    bits = position ^ (0x80000000 if position >> 31 else 0xFFFFFFFF)
    return float(struct.unpack("<f", struct.pack("<I", bits))[0])


def inside(low: float, high: float) -> tuple[float, float]:
    """Return the first and last float32 of an interval. The first is the greater if it holds none."""
    first, last = rank(low), rank(high)
    return of_rank(first + (of_rank(first) < low)), of_rank(last - (of_rank(last) > high))


def ranks(low: float, high: float) -> tuple[int, int]:
    """Return the first and last rank in a domain. Only (-inf, inf) includes the NaNs."""
    return (0, 2**32 - 1) if (low, high) == (-math.inf, math.inf) else (rank(low), rank(high))
