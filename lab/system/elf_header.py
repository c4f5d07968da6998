"""The start of an ELF header. Recipes' scripts use this file too, so it imports nothing of the lab's."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, NamedTuple

MAGIC, SIZE = b"\x7fELF", 20
RELOCATABLE, EXECUTABLE, SHARED = 1, 2, 3


class Header(NamedTuple):
    """An ELF file's `e_type`, `e_machine`, byte order and class."""

    type: int
    machine: int
    order: Literal["little", "big"]
    is_64_bit: bool


def parse(data: bytes) -> Header | None:
    """Return the header that `data` starts with, or None if it is not ELF."""
    if not data.startswith(MAGIC):
        return None
    order: Literal["little", "big"] = "big" if data[5:6] == b"\2" else "little"
    type, machine = (int.from_bytes(data[at : at + 2], order) for at in (16, 18))
    return Header(type, machine, order, data[4:5] == b"\2")


def of_file(path: Path) -> Header | None:
    """Return the header of a file, or None if it is not ELF or can't be read."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return parse(file.read(SIZE))
    except OSError:
        return None
