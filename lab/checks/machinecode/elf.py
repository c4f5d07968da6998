"""The sections, symbols and needed versions of a 64-bit ELF file.

These tables are unpacked in bulk, since a large library has hundreds of thousands of entries.
"""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import BinaryIO, NamedTuple

from lab.system import elf_header
from lab.targets.architectures import BY_ELF_MACHINE

_SYMTAB, _NOBITS, _DYNSYM, _SYMTAB_SHNDX, _VERNEED, _VERSYM = 2, 8, 11, 18, 0x6FFFFFFE, 0x6FFFFFFF
_LOAD, _EXECINSTR = 1, 4
_DYNAMIC, _FLAGS_1, _PIE = 6, 0x6FFFFFFB, 0x08000000
_RESERVED, _EXTENDED = 0xFF00, 0xFFFF
_NOTYPE, _FUNC, _SECTION, _FILE, _IFUNC = 0, 2, 3, 4, 10


class Unreadable(Exception):
    """A file can't be checked. The message follows the file's name, as in `is truncated`."""


class Section(NamedTuple):
    """One ELF section header."""

    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def holds_code(self) -> bool:
        return bool(self.flags & _EXECINSTR) and self.type != _NOBITS


class Segment(NamedTuple):
    """One program header that asks for memory."""

    flags: int
    offset: int
    address: int
    size: int
    alignment: int


class Symbol(NamedTuple):
    """One entry of an ELF symbol table."""

    name: str
    value: int
    size: int
    type: int
    is_local: bool
    section: int
    """0 if it is undefined, -1 if it is defined in no section."""

    @property
    def starts_function(self) -> bool:
        # Assembly often leaves out `.type`.
        return self.type in (_FUNC, _IFUNC) or (self.type == _NOTYPE and not self.is_local)

    @property
    def names_source(self) -> bool:
        return self.type == _FILE

    @property
    def names_something(self) -> bool:
        return bool(self.name) and self.type not in (_SECTION, _FILE) and not self.name.startswith("$")


class Elf:
    """An ELF file, or one member of an archive, at `start` in `file`."""

    def __init__(self, file: BinaryIO, start: int, size: int, member: str = "") -> None:
        self._file, self._start, self._size = file, start, size
        self.member = member
        start_bytes = self.read(0, min(64, size))
        if not (header := elf_header.parse(start_bytes)):
            raise Unreadable("is not an ELF file or a static archive")
        if not header.is_64_bit:
            raise Unreadable("is not a 64-bit ELF file")
        self._order, self._type = ">" if header.order == "big" else "<", header.type
        self.entry, table, count, names = self._unpack("24xQ8xQ12xHH", start_bytes)
        self.arch = BY_ELF_MACHINE.get(header.machine, f"machine {header.machine}")
        self.is_linked = header.type != elf_header.RELOCATABLE
        if not table:
            raise Unreadable("has no section headers")
        # Past 65,280 sections, the first section's header holds these two numbers.
        first = Section(*self._unpack("IIQQQQIIQQ", self.read(table, 64)))
        self._names = first.link if names == _EXTENDED else names
        headers = self.read(table, 64 * (count or first.size))
        self.sections = [Section(*row) for row in self._rows("IIQQQQIIQQ", headers)]

    def read(self, offset: int, size: int) -> bytes:
        if offset < 0 or size < 0 or offset + size > self._size:
            raise Unreadable("is truncated or damaged")
        self._file.seek(self._start + offset)
        return self._file.read(size)

    def contents(self, index: int) -> bytes:
        if index >= len(self.sections):
            raise Unreadable("is truncated or damaged")
        section = self.sections[index]
        return b"" if section.type == _NOBITS else self.read(section.offset, section.size)

    def segments(self) -> list[Segment]:
        table, count = self._unpack("32xQ16xH", self.read(0, 64))
        rows = self._rows("IIQQ16xQQ", self.read(table, 56 * count))
        return [Segment(*fields) for kind, *fields in rows if kind == _LOAD]

    def section_name(self, section: Section) -> str:
        return _string(self._section_names, section.name_offset)

    @cached_property
    def symbols(self) -> list[Symbol]:
        """The full table; empty in a stripped file."""
        return self._symbols(_SYMTAB)

    @cached_property
    def dynamic_symbols(self) -> list[Symbol]:
        return self._symbols(_DYNSYM)

    @property
    def is_shared_library(self) -> bool:
        """Whether it is a library. A position-independent program has the same ELF type, and a flag."""
        entries = self._rows("qQ", b"".join(map(self.contents, self._indexes(_DYNAMIC))))
        is_program = any(tag == _FLAGS_1 and value & _PIE for tag, value in entries)
        return self._type == elf_header.SHARED and not is_program

    def needed_versions(self) -> dict[str, list[str]]:
        """Each symbol version that it needs from other libraries, with the symbols that need it."""
        names: dict[int, str] = {}
        for index in self._indexes(_VERNEED):
            table, strings, at = self.contents(index), self.contents(self.sections[index].link), 0
            for _ in range(min(self.sections[index].info, len(table) // 16)):
                count, first, following = self._unpack("2xH4xII", table, at)
                entry = at + first
                for _ in range(min(count, len(table) // 16)):
                    number, name, step = self._unpack("6xHII", table, entry)
                    names[number & 0x7FFF] = _string(strings, name)
                    entry += step
                at += following
        needed: dict[str, list[str]] = {name: [] for name in names.values()}
        for index in self._indexes(_VERSYM):
            versions = self._rows("H", self.contents(index))
            for symbol, (number,) in zip(self.dynamic_symbols, versions, strict=False):
                if number & 0x7FFF in names:
                    needed[names[number & 0x7FFF]].append(symbol.name)
        return needed

    @cached_property
    def _section_names(self) -> bytes:
        return self.contents(self._names)

    def _symbols(self, table_type: int) -> list[Symbol]:
        symbols = []
        for index in self._indexes(table_type):
            strings = self.contents(self.sections[index].link)
            extended = b"".join(map(self.contents, self._indexes(_SYMTAB_SHNDX)))
            for number, row in enumerate(self._rows("IBxHQQ", self.contents(index))):
                name, info, section, value, size = row
                if section == _EXTENDED:
                    (section,) = self._unpack("I", extended, 4 * number)
                elif section >= _RESERVED:
                    section = -1
                text = _string(strings, name).partition("@")[0]
                symbols.append(Symbol(text, value, size, info & 15, info < 16, section))
        return symbols

    def _indexes(self, section_type: int) -> list[int]:
        return [index for index, section in enumerate(self.sections) if section.type == section_type]

    def _rows(self, layout: str, table: bytes) -> Iterator[tuple[int, ...]]:
        row = struct.Struct(self._order + layout)
        return row.iter_unpack(memoryview(table)[: len(table) - len(table) % row.size])

    def _unpack(self, layout: str, data: bytes, offset: int = 0) -> tuple[int, ...]:
        try:
            return struct.unpack_from(self._order + layout, data, offset)
        except struct.error:
            raise Unreadable("is truncated or damaged") from None


def _string(table: bytes, offset: int) -> str:
    return table[offset : table.find(b"\0", offset)].decode(errors="replace")
