"""Split x86_64 code into instructions, and name the features that each needs as the target table does.

Capstone gives the text. It knows neither the newer extensions nor which feature an instruction needs, so the
size and features of all that lies beyond x86-64-v1 come from the table in x86_opcodes.txt.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import capstone

FIELDS = ("prefix", "W", "L", "register", "reg", "rm")
"""What can tell apart two instructions with one opcode. The last three are ModRM's."""
PREFIXES = ("none", "66", "f3", "f2")

_LONGEST = 15
_AT_ONCE = 128
# The prefixes, and then the start of any opcode that the table may hold.
_START = re.compile(
    rb"(?P<prefixes>[\x26\x2e\x36\x3e\x40-\x4f\x64-\x67\xf0\xf2\xf3]{0,14})"
    rb"(?P<escape>\x0f[\x38\x3a]?|\xc5.|\xc4..|\x62...|\x8f[\x08-\x0a\x28-\x2a\x48-\x4a\x68-\x6a"
    rb"\x88-\x8a\xa8-\xaa\xc8-\xca\xe8-\xea].|(?=[\x9e\x9f\xdb\xdd\xdf]|[\xc6\xc7]\xf8))"
    rb"(?P<opcode>.)(?P<modrm>.)?(?P<sib>.)?",
    re.DOTALL,
)

_UNLISTED = (1, ())

Instruction = tuple[int, int, str, str, tuple[str, ...]]
"""Offset, size, mnemonic, operands and features. The text is AT&T's, or empty if Capstone has none."""


class _Row(NamedTuple):
    """One line of the table. `immediate` is a size in bytes, or None for an opcode with no ModRM byte."""

    features: tuple[str, ...]
    conditions: dict[int, set[int]]
    immediate: int | None


def _read_table() -> dict[tuple[str, int, int], list[_Row]]:
    table = defaultdict(list)
    for line in Path(__file__).with_name("x86_opcodes.txt").read_text().splitlines():
        if not line.startswith("#"):
            features, space, settings, rest, opcodes = line.split(" | ")
            conditions = {
                FIELDS.index(name): set(map(PREFIXES.index if name == "prefix" else int, values.split(",")))
                for name, values in (setting.split("=") for setting in settings.split())
            }
            row = _Row(tuple(features.split()), conditions, int(rest) if rest.isdigit() else None)
            encoding, opcode_map = space.split()
            for opcode in bytes.fromhex(opcodes):
                table[encoding, int(opcode_map), opcode].append(row)
    return dict(table)


_TABLE = _read_table()
# A baseline may also name these, which have no row of their own.
_UNSEEN = {"sse2", "hle", "d3nowext", "skinit"}
_UNSEEN |= {
    *("centaurais", "cl1invmb", "cyrixd3now", "cyrixddi", "cyrixdmi", "cyrixemmi", "cyrixfpu", "cyrixshr"),
    *("cyrixsmint", "cyrixsmint0f7e", "cyrixsmm", "fpu287xlonly", "fpu387slonly", "ia64", "intel286only"),
    *("intel386a0only", "intel386only", "intel486aonly", "intel8086only", "knc", "movtr", "pcommit"),
    *("udbg", "umov"),
}
FEATURES = frozenset(_UNSEEN.union(*(row.features for rows in _TABLE.values() for row in rows)))


class _Capstone(threading.local):
    """One disassembler for each thread, since it has state."""

    def __init__(self) -> None:
        self.engine = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self.engine.syntax = capstone.CS_OPT_SYNTAX_ATT


_CAPSTONE = _Capstone()


def instructions(code: bytes) -> Iterator[Instruction]:
    """Each instruction in `code`. A byte that starts no known instruction is passed over."""
    offset, match = 0, _START.match
    while offset < len(code):
        start, chunk = offset, code[offset : offset + _AT_ONCE * _LONGEST]
        for _, size, mnemonic, operands in _CAPSTONE.engine.disasm_lite(chunk, start, _AT_ONCE):
            true_size, features = _look_up(found) if (found := match(code, offset)) else _UNLISTED
            if features and true_size != size:
                break
            yield offset, size, mnemonic, operands, features
            offset += size
        if offset == start:
            size, features = _look_up(found) if (found := match(code, offset)) else _UNLISTED
            if features:
                yield offset, size, "", "", features
            offset += size


def _look_up(start: re.Match[bytes]) -> tuple[int, tuple[str, ...]]:
    """The size and features of the instruction that begins with `start`."""
    prefixes, escape, opcode, modrm, sib = start.groups(b"\0")
    row = _row(prefixes, escape, opcode[0], modrm[0] if modrm[0] >= 0xC0 else modrm[0] & 0x38)
    if row is None:
        return _UNLISTED
    end = start.end("opcode")
    if row.immediate is not None:
        end += _operand_size(modrm[0], sib[0]) + row.immediate
    return (end - start.start(), row.features) if end <= len(start.string) else _UNLISTED


def _operand_size(modrm: int, sib: int) -> int:
    """The bytes of ModRM, SIB and the displacement."""
    mode, has_sib = modrm >> 6, modrm < 0xC0 and modrm & 7 == 4
    has_no_base = mode == 0 and (sib if has_sib else modrm) & 7 == 5
    return 1 + has_sib + (4 if mode == 2 or has_no_base else mode == 1)


@lru_cache(maxsize=1 << 16)
def _row(prefixes: bytes, escape: bytes, opcode: int, modrm: int) -> _Row | None:
    encoding, opcode_map, prefix, w, length = _encoding(prefixes, escape, modrm >= 0xC0)
    fields = (prefix, w, length, modrm >= 0xC0, modrm >> 3 & 7, modrm & 7)
    for row in _TABLE.get((encoding, opcode_map, opcode), ()):
        if all(fields[index] in values for index, values in row.conditions.items()):
            return row
    return None


def _encoding(prefixes: bytes, escape: bytes, is_register: bool) -> tuple[str, int, int, int, int]:
    """The encoding and the opcode map, and the fields `prefix`, `W` and `L`."""
    match list(escape):
        case [0xC5, last]:
            return "vex", 1, last & 3, 0, last >> 2 & 1
        case [0xC4 | 0x8F as first, second, last]:
            return "vex" if first == 0xC4 else "xop", second & 31, last & 3, last >> 7, last >> 2 & 1
        case [0x62, second, third, last]:
            # A rounding mode takes the place of the length, which is then 512 bits.
            length = 2 if is_register and last & 16 else last >> 5 & 3
            return "evex", second & 7, third & 3, third >> 7, length
    repeats = [byte for byte in prefixes if byte in b"\xf2\xf3"]
    prefix = PREFIXES.index(f"{repeats[-1]:x}") if repeats else int(0x66 in prefixes)
    w = bool(prefixes) and prefixes[-1] & 0xF8 == 0x48
    return "legacy", (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a").index(escape), prefix, w, 0
