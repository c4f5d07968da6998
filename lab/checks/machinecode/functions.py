"""Split an ELF file's code into functions, by its symbols or, where it is stripped, its unwind table."""

import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from lab.checks.machinecode.elf import Elf, Section, Symbol

Role = Literal["function", "part", "unclaimed"]

# Every byte of the no-ops and traps that align functions.
_PADDING = {
    "x86_64": bytes.fromhex("00 cc 90 66 2e 0f 1f 40 44 80 84"),
    "aarch64": bytes.fromhex("00 1f 20 03 d5"),
    "riscv64": bytes.fromhex("00 01 13"),
}
# An unwind entry that defines the frame before it advances belongs to code that is entered in mid-function.
_DEFINES_FRAME = {0x0C, 0x0D, 0x0E, 0x0F, 0x10, 0x2D, *range(0x80, 0xC0)}
_START_UP = {"_start", "_init", "_fini", "call_weak_fn", "frame_dummy", "__do_global_dtors_aux"}
_START_UP |= {"register_tm_clones", "deregister_tm_clones"}


@dataclass(frozen=True, slots=True)
class Function:
    """One function's names and machine code."""

    names: tuple[str, ...]
    """With its aliases. Code without a symbol is named by its address."""
    code: bytes
    role: Role
    """A `part` is a function's cold half, or start-up code. No symbol or table covers `unclaimed` code."""


@dataclass(slots=True)
class _Extent:
    """The size and names of the code that starts at one address."""

    size: int = 0
    names: list[str] = field(default_factory=list)
    is_part: bool = False


def functions(elf: Elf) -> Iterator[Function]:
    """Yield the functions of `elf`, without the linker's call stubs. Data within code is zeroed."""
    symbols: dict[int, list[Symbol]] = defaultdict(list)
    for symbol in elf.symbols or elf.dynamic_symbols:
        symbols[symbol.section].append(symbol)
    unwound = _unwind_table(elf) if elf.is_linked else {}
    for index, section in enumerate(elf.sections):
        if section.holds_code and not elf.section_name(section).startswith((".plt", ".iplt")):
            yield from _in_section(elf, section, symbols[index], unwound)


def _in_section(
    elf: Elf, section: Section, symbols: list[Symbol], unwound: dict[int, _Extent]
) -> Iterator[Function]:
    base = section.address if elf.is_linked else 0
    extents = {start - base: extent for start, extent in unwound.items() if 0 <= start - base < section.size}
    for symbol in sorted(symbols, key=lambda symbol: symbol.is_local):
        if symbol.starts_function and 0 <= symbol.value - base < section.size:
            extent = extents.setdefault(symbol.value - base, _Extent())
            extent.size = symbol.size or extent.size
            extent.names.append(symbol.name)
            extent.is_part = ".cold" in symbol.name or symbol.name in _START_UP
    data = _data_ranges(symbols, base, section.size) if elf.arch != "x86_64" else []

    def read(start: int, end: int) -> bytes:
        code = bytearray(elf.read(section.offset + start, end - start))
        for index in range(max(bisect_left(data, (start, 0)) - 1, 0), bisect_left(data, (end, 0))):
            first, last = max(data[index][0], start) - start, min(data[index][1], end) - start
            if first < last:
                code[first:last] = bytes(last - first)
        return bytes(code)

    def name_of(start: int) -> tuple[str]:
        return (f"{base + start:#x}" if elf.is_linked else f"{elf.section_name(section)}+{start:#x}",)

    starts, covered = [*sorted(extents), section.size], 0
    for position, start in enumerate(starts):
        if covered < start and (code := read(covered, start)).strip(_PADDING[elf.arch]):
            yield Function(name_of(covered), code, "unclaimed")
        if start in extents:
            extent = extents[start]
            end = min(start + extent.size, section.size) if extent.size else starts[position + 1]
            role: Role = "part" if extent.is_part else "function"
            yield Function(tuple(extent.names) or name_of(start), read(start, end), role)
            covered = max(covered, end)


def _data_ranges(symbols: list[Symbol], base: int, size: int) -> list[tuple[int, int]]:
    """Return the constant pools. Assemblers put `$d` where one begins, `$x` where code resumes."""
    marks = sorted(
        (symbol.value - base, symbol.name[1]) for symbol in symbols if symbol.name[:2] in ("$d", "$x")
    )
    ends = [start for start, _ in marks[1:]] + [size]
    return [(start, end) for (start, kind), end in zip(marks, ends, strict=False) if kind == "d"]


def _unwind_table(elf: Elf) -> dict[int, _Extent]:
    """The extents in `.eh_frame`, whose addresses every linker writes as 32-bit offsets from the field."""
    extents = {}
    for index, section in enumerate(elf.sections):
        if elf.section_name(section) != ".eh_frame":
            continue
        table, at = elf.contents(index), 0
        while at + 17 < len(table):
            length, common, distance, size, extra = struct.unpack_from("<IIiIB", table, at)
            if common and length and size:
                start = section.address + at + 8 + distance
                opening = table[at + 17 + extra : min(at + 18 + extra, at + 4 + length)]
                is_part = start == elf.entry or not _DEFINES_FRAME.isdisjoint(opening)
                extents[start] = _Extent(size, is_part=is_part)
            at += 4 + length
    return extents
