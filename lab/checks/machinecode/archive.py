"""The ELF objects in a file: itself, or the members of a static archive or a wheel."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from lab.checks.machinecode.elf import Elf, Unreadable
from lab.system.elf_header import MAGIC

_LLVM_BITCODE = b"BC\xc0\xde"
_NO_CODE = "holds link-time optimisation's intermediate code; check the linked file, or add -ffat-lto-objects"


def objects(path: Path) -> Iterator[Elf]:
    """Yield each ELF object in `path`. One can be read only until the next is yielded."""
    with path.open("rb") as file:
        size, magic = path.stat().st_size, file.read(8)
        if magic.startswith(b"PK\3\4"):
            yield from _in_wheel(file)
            return
        if magic == b"!<thin>\n":
            raise Unreadable("is a thin archive, which only names its members; check the object files")
        for start, length, member in _members(file, size) if magic == b"!<arch>\n" else [(0, size, "")]:
            file.seek(start)
            magic = file.read(4)
            if magic == _LLVM_BITCODE:
                raise Unreadable(_NO_CODE)
            if member and magic != MAGIC:
                continue  # such as the metadata in a Rust library
            elf = Elf(file, start, length, member)
            if not elf.is_linked and any(symbol.name == "__gnu_lto_slim" for symbol in elf.symbols):
                raise Unreadable(_NO_CODE)
            yield elf


def _in_wheel(file: BinaryIO) -> Iterator[Elf]:
    found = False
    try:
        with zipfile.ZipFile(file) as wheel:
            for member in wheel.infolist():
                with wheel.open(member) as packed, tempfile.TemporaryFile() as copy:
                    if packed.read(4) == MAGIC:
                        found = True
                        packed.seek(0)
                        shutil.copyfileobj(packed, copy)
                        yield Elf(copy, 0, member.file_size, member.filename)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise Unreadable("is truncated or damaged") from None
    if not found:
        raise Unreadable("holds no ELF file")


def _members(file: BinaryIO, size: int) -> Iterator[tuple[int, int, str]]:
    long_names, at = b"", 8
    while at < size:
        file.seek(at)
        header = file.read(60)
        name, digits = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not digits.isdigit() or at + 60 + int(digits) > size:
            raise Unreadable("is truncated or damaged")
        start, length = at + 60, int(digits)
        at = start + length + length % 2
        if name == b"//":
            long_names = file.read(length)
            continue
        if name.startswith(b"/") and name[1:].isdigit():
            name = long_names[int(name[1:]) : long_names.find(b"\n", int(name[1:]))]
        elif name.startswith(b"#1/") and name[3:].isdigit():
            skipped = min(int(name[3:]), length)
            name, start, length = file.read(skipped).rstrip(b"\0"), start + skipped, length - skipped
        yield start, length, name.rstrip(b"/").decode(errors="replace") or "/"
