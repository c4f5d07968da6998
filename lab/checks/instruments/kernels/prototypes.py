"""Find the prototypes of functions in the debug information of their callers, or in their own."""

from collections.abc import Collection, Iterator
from itertools import accumulate
from pathlib import Path

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

from lab.checks.instruments.kernels.plan import Prototype

_C, _CXX = {0x01, 0x02, 0x0C, 0x1D, 0x2C}, {0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B}
"""Other languages add arguments that their declarations leave out."""
_ALIASES = {f"DW_TAG_{name}" for name in ("typedef", "const_type", "volatile_type", "restrict_type")}
_POINTERS = {f"DW_TAG_{name}_type" for name in ("pointer", "reference", "rvalue_reference")}
_MOST_BYTES = 1 << 22  # Reading a megabyte takes seconds.
_FLOAT, _INTEGERS = 4, {1, 2, 5, 6, 7, 8, 16}

Scalar = tuple[str, int]
"""The kind of register, and the bytes of it that a value fills."""


def prototypes(file: Path, offsets: Collection[int], names: Collection[str]) -> dict[str, Prototype | None]:
    """Return the prototypes of `names` in the units of `file` that hold the code at `offsets`.

    None stands for one whose registers are not plain to see, or on which two units disagree.
    """
    found: dict[str, Prototype | None] = {}
    try:
        with file.open("rb") as stream:
            elf = ELFFile(stream)
            addresses = _addresses(elf, offsets)
            for unit in _units(elf, addresses):
                for name, prototype in _declared(unit, names, addresses):
                    found[name] = prototype if found.get(name, prototype) == prototype else None
    except Exception:  # pyelftools raises anything on forms that it does not know.
        return {}
    return found


def _addresses(elf: ELFFile, offsets: Collection[int]) -> set[int]:
    return {
        segment["p_vaddr"] + offset - segment["p_offset"]
        for segment in elf.iter_segments("PT_LOAD")
        for offset in offsets
        if 0 <= offset - segment["p_offset"] < segment["p_filesz"]
    }


def _units(elf: ELFFile, addresses: set[int]) -> Iterator[CompileUnit]:
    if not elf.has_section(".debug_info"):
        return
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
    ranges = dwarf.get_aranges()
    starts = {ranges.cu_offset_at_addr(one) if ranges and ranges.entries else None for one in addresses}
    known = {one.info_offset for one in ranges.entries} if ranges else set()
    # Clang leaves its units out of the table of addresses, and so does link-time optimisation.
    units = [unit for unit in dwarf.iter_CUs() if unit.cu_offset in starts or unit.cu_offset not in known]
    units.sort(key=lambda unit: unit.size)
    for unit, total in zip(units, accumulate(unit.size for unit in units), strict=True):
        if total <= _MOST_BYTES:
            yield unit


def _declared(
    unit: CompileUnit, names: Collection[str], addresses: set[int]
) -> Iterator[tuple[str, Prototype | None]]:
    top = unit.get_top_DIE()
    language = _value(top, "language")
    scopes = [top] if language in _C | _CXX else []
    while scopes:
        for entry in scopes.pop().iter_children():
            if entry.tag == "DW_TAG_namespace":
                scopes.append(entry)
            elif entry.tag == "DW_TAG_subprogram" and (
                _value(entry, "external") or _value(entry, "low_pc") in addresses
            ):
                name = _value(entry, "linkage_name") or _value(entry, "name")
                if isinstance(name, bytes) and (text := name.decode(errors="replace")) in names:
                    # Clang marks a function whose parameters it has changed.
                    is_plain = language in _CXX or _value(entry, "prototyped")
                    yield (
                        text,
                        _prototype(entry) if is_plain and not _value(entry, "calling_convention") else None,
                    )


def _prototype(function: DIE) -> Prototype | None:
    sizes: dict[str, list[int]] = {"x": [], "v": []}
    for child in function.iter_children():
        if child.tag == "DW_TAG_formal_parameter" and (scalar := _scalar(child)):
            sizes[scalar[0]].append(scalar[1])
        elif "parameter" in str(child.tag):
            return None
    # A built-in function, and any under -g1, is described without its parameters.
    if not any(sizes.values()):
        return None
    result = _scalar(function) if _type_of(function) else ("none", 0)
    return Prototype(tuple(sizes["x"]), tuple(sizes["v"]), result[0]) if result else None


def _type_of(entry: DIE) -> DIE | None:
    if "DW_AT_type" not in entry.attributes:
        return None
    type = entry.get_DIE_from_attribute("DW_AT_type")
    return _type_of(type) if type.tag in _ALIASES else type


def _scalar(entry: DIE) -> Scalar | None:
    if not (type := _type_of(entry)):
        return None
    if type.tag in _POINTERS:
        return "x", 8
    size, encoding = _value(type, "byte_size"), _value(type, "encoding")
    if type.tag not in ("DW_TAG_base_type", "DW_TAG_enumeration_type") or not isinstance(size, int):
        return None
    if encoding == _FLOAT:
        return "v", size
    # Every compiler widens a narrower argument to 32 bits.
    is_integer = encoding in _INTEGERS or type.tag == "DW_TAG_enumeration_type"
    return ("x", max(size, 4)) if is_integer and size <= 8 else None


def _value(entry: DIE, name: str) -> object:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else None
