"""Compares .npy, .npz and raw arrays, without ever holding one in memory."""

import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from lab.checks.numerics.differences import Array, Differences
from lab.checks.numerics.formats import Dtype, Mismatch

_PIECE = 1 << 17


@dataclass(frozen=True, kw_only=True)
class _Stream:
    """An array in an open file, read a piece at a time."""

    name: str
    file: IO[bytes]
    dtype: np.dtype[Any]
    """In this machine's byte order."""
    swapped: bool
    shape: tuple[int, ...]
    fortran: bool = False

    def pieces(self) -> Iterator[Array]:
        for start in range(0, total := math.prod(self.shape), _PIECE):
            size = min(_PIECE, total - start) * self.dtype.itemsize
            with _reading(self.name):
                data = self.file.read(size)
            if len(data) < size:
                raise Mismatch("unreadable output", f"{self.name} is cut short")
            yield self._decode(np.frombuffer(data, self.dtype))

    def pieces_in_other_order(self) -> Iterator[Array]:
        total = math.prod(self.shape)
        with tempfile.TemporaryFile() as copy, _reading(self.name):
            shutil.copyfileobj(self.file, copy)
            copy.flush()
            for start in range(0, total, _PIECE):
                # Mapped anew for each piece, so that the pages it touched are let go.
                mapped = np.memmap(copy, self.dtype, "r", shape=self.shape[:: -1 if self.fortran else 1])
                yield self._decode(np.asarray(mapped.T.flat[start : start + _PIECE]))

    def _decode(self, piece: Array) -> Array:
        if self.dtype.kind == "c":
            piece = piece.view(f"f{self.dtype.itemsize // 2}")
        elif self.dtype.kind == "b":
            piece = piece.view(np.uint8)
        return piece.view(f"u{piece.itemsize}").byteswap().view(piece.dtype) if self.swapped else piece


def numpy_type(dtype: Dtype) -> np.dtype[Any]:
    if dtype == "bf16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(f"{dtype[0]}{int(dtype[1:]) // 8}")


def compare_raw(
    name: str, paths: tuple[Path, Path], big_endian: tuple[bool, bool], dtype: Dtype, into: Differences
) -> None:
    kind = numpy_type(dtype)
    with paths[0].open("rb") as ours, paths[1].open("rb") as theirs:
        streams = []
        for file, path, big, label in zip((ours, theirs), paths, big_endian, _labels(name), strict=True):
            count, rest = divmod(path.stat().st_size, kind.itemsize)
            if rest:
                raise Mismatch("unreadable output", f"{label} does not hold a whole number of {dtype} values")
            streams.append(_Stream(name=label, file=file, dtype=kind, swapped=big, shape=(count,)))
        _compare(streams[0], streams[1], into)


def compare_npy(name: str, paths: tuple[Path, Path], dtype: Dtype | None, into: Differences) -> None:
    with paths[0].open("rb") as ours, paths[1].open("rb") as theirs:
        _compare(_open_npy(name, ours, dtype), _open_npy(_labels(name)[1], theirs, dtype), into)


def compare_npz(name: str, paths: tuple[Path, Path], dtype: Dtype | None, into: Differences) -> None:
    with _open_zip(name, paths[0]) as ours, _open_zip(_labels(name)[1], paths[1]) as theirs:
        if odd := sorted(set(ours.namelist()) ^ set(theirs.namelist())):
            side = "here" if odd[0] in ours.namelist() else "in the reference"
            raise Mismatch("different arrays", f"{name} has `{odd[0].removesuffix('.npy')}` only {side}")
        if not ours.namelist():
            raise Mismatch("no output", f"{name} holds no array")
        for member in sorted(ours.namelist()):
            label, other = _labels(f"{name}:{member.removesuffix('.npy')}")
            with _reading(label):
                a, b = ours.open(member), theirs.open(member)
            with a, b:
                _compare(_open_npy(label, a, dtype), _open_npy(other, b, dtype), into)


def _labels(name: str) -> tuple[str, str]:
    return name, f"the reference's {name}"


@contextmanager
def _reading(name: str) -> Iterator[None]:
    damage = (ValueError, TypeError, EOFError, SyntaxError, RuntimeError, tokenize.TokenError)
    try:
        yield
    except (*damage, zipfile.BadZipFile, zlib.error) as error:
        raise Mismatch("unreadable output", f"{name}: {error}") from None


def _open_zip(name: str, path: Path) -> zipfile.ZipFile:
    with _reading(name):
        return zipfile.ZipFile(path)


def _open_npy(name: str, file: IO[bytes], wanted: Dtype | None) -> _Stream:
    with _reading(name):
        read_header = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        shape, fortran, stored = read_header(file)
    dtype = stored.newbyteorder("=")
    # NumPy has no bfloat16: ml_dtypes saves it as two bytes of no type, and others as 16-bit integers.
    if dtype == np.dtype("V2") or (wanted == "bf16" and dtype.kind in "iu" and dtype.itemsize == 2):
        dtype = numpy_type("bf16")
    # A long double's bytes mean different things on x86 and Arm.
    elif dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise Mismatch("unreadable output", f"{name} holds {stored}, which can't be compared")
    if any(length < 0 for length in shape):
        raise Mismatch("unreadable output", f"{name} has the shape {shape}")
    return _Stream(
        name=name, file=file, dtype=dtype, swapped=not stored.isnative, shape=shape, fortran=fortran
    )


def _compare(ours: _Stream, theirs: _Stream, into: Differences) -> None:
    if ours.shape != theirs.shape:
        raise Mismatch(
            "different shapes", f"{ours.name} is {ours.shape}, and {theirs.shape} in the reference"
        )
    if ours.dtype != theirs.dtype:
        raise Mismatch("different types", f"{ours.name} is {ours.dtype}, and {theirs.dtype} in the reference")
    if not math.prod(ours.shape):
        raise Mismatch("no output", f"{ours.name} is empty")
    others = theirs.pieces() if ours.fortran == theirs.fortran else theirs.pieces_in_other_order()
    start = 0
    for values, references in zip(ours.pieces(), others, strict=True):
        into.add_arrays(values, references, partial(_describe, ours, start, values, references))
        start += len(values)


def _describe(stream: _Stream, start: int, values: Array, references: Array, i: int) -> tuple[str, str, str]:
    element, part = start + i, ""
    if stream.dtype.kind == "c":
        element, part = element // 2, (".real", ".imag")[element % 2]
    index = np.unravel_index(element, stream.shape or (1,), order="F" if stream.fortran else "C")
    return f"{stream.name}[{', '.join(map(str, index))}]{part}", _shown(values, i), _shown(references, i)


def _shown(values: Array, i: int) -> str:
    """Format `values[i]`. A NaN gets its bits too, since NumPy prints every NaN alike."""
    text = str(values[i])
    return f"nan ({int(values.view(f'u{values.itemsize}')[i]):#x})" if text == "nan" else text
