"""Mend a core file of QEMU's, so that GDB reads it rightly."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from lab.system import elf_header

_PT_LOAD, _PT_NOTE, _PF_X, _NT_PRSTATUS = 1, 4, 1, 1
_CURRENT_SIGNAL = slice(12, 14)


def mend(core: Path) -> None:
    """Edit `core` in place. One that is cut short is left for GDB to refuse."""
    with core.open("r+b") as file, suppress(struct.error, OverflowError, ValueError):
        header = file.read(64)
        if not (start_of_header := elf_header.parse(header)):
            return
        order = ">" if start_of_header.order == "big" else "<"
        table, size, count = struct.unpack(f"{order}32xQ14xHH6x", header)
        for entry in range(table, table + size * count, size):
            file.seek(entry)
            kind, flags, start, length = struct.unpack(f"{order}IIQ16xQ", file.read(40))
            if kind == _PT_NOTE:
                _put_the_crashed_thread_first(file, order, start, start + length)
            elif kind == _PT_LOAD and flags & _PF_X and not length:
                # QEMU lists code segments without their bytes, where GDB would read zeros.
                file.seek(entry)
                file.write(bytes(4))


def _put_the_crashed_thread_first(file: BinaryIO, order: str, start: int, end: int) -> None:
    """Put the crashed thread first, where GDB looks for it. QEMU starts with the main thread."""
    threads: list[tuple[int, bytes]] = []
    while start < end:
        file.seek(start)
        name, size, kind = struct.unpack(f"{order}III", file.read(12))
        body = start + 12 + name + -name % 4
        if kind == _NT_PRSTATUS:
            file.seek(body)
            threads.append((body, file.read(min(size, 4096))))
        start = body + size + -size % 4
    states = sorted((state for _, state in threads), key=lambda state: not any(state[_CURRENT_SIGNAL]))
    for (body, _), state in zip(threads, states, strict=True):
        file.seek(body)
        file.write(state)
