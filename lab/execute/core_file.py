"""Mend a core file of QEMU's, so that GDB reads it rightly."""

import os
import struct
from contextlib import suppress
from pathlib import Path

from lab.system import elf_header
from lab.targets.architectures import ARCHITECTURES

_PT_LOAD, _PT_NOTE, _PF_X, _NT_PRSTATUS = 1, 4, 1, 1
_CURRENT_SIGNAL = slice(32, 34)
"""In a thread's note, after its header and the name CORE."""
_NT_ARM_PAC_MASK = 0x406
_SIGNATURE_BITS = 0xFF7F << 48
_PAC_MASK_NOTE = struct.pack("<III8sQQ", 6, 16, _NT_ARM_PAC_MASK, b"LINUX", _SIGNATURE_BITS, _SIGNATURE_BITS)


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
                file.seek(start)
                notes = _with_the_crashed_thread_first(_split_notes(file.read(length), order), order)
                if start_of_header.machine == ARCHITECTURES["aarch64"].elf_machine:
                    notes = _with_pac_masks(notes)
                start, length = file.seek(0, os.SEEK_END), file.write(b"".join(notes))
                for offset, value in ((8, start), (32, length)):
                    file.seek(entry + offset)
                    file.write(struct.pack(f"{order}Q", value))
            elif kind == _PT_LOAD and flags & _PF_X and not length:
                # QEMU lists code segments without their bytes, where GDB would read zeros.
                file.seek(entry)
                file.write(bytes(4))


def _split_notes(segment: bytes, order: str) -> list[bytes]:
    notes, start = [], 0
    while start < len(segment):
        name, size = struct.unpack_from(f"{order}II", segment, start)
        end = start + 12 + name + -name % 4 + size + -size % 4
        notes.append(segment[start:end])
        start = end
    return notes


def _is_thread(note: bytes, order: str) -> bool:
    return bool(struct.unpack_from(f"{order}8xI", note)[0] == _NT_PRSTATUS)


def _with_the_crashed_thread_first(notes: list[bytes], order: str) -> list[bytes]:
    """Return the notes with the crashed thread where GDB looks for it. QEMU starts with the main thread."""
    threads = [note for note in notes if _is_thread(note, order)]
    threads.sort(key=lambda note: not any(note[_CURRENT_SIGNAL]))
    return [note for note in notes if not _is_thread(note, order)] + threads


def _with_pac_masks(notes: list[bytes]) -> list[bytes]:
    """Tell GDB, as Linux does, which bits of a return address are its signature. It can't unwind without."""
    return [note + _PAC_MASK_NOTE if _is_thread(note, "<") else note for note in notes]
