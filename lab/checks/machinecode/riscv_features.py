"""The extensions that riscv64 instructions need beyond rv64gc.

Capstone knows rv64gc and no more. So vector instructions are known by their opcodes, and any other that it
can't name is of an `unknown` extension.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

FEATURES = frozenset({"rvv"})
_OP_V, _LOAD_FP, _STORE_FP, _SYSTEM = 0x57, 0x07, 0x27, 0x73
_VECTOR_WIDTHS = (0, 5, 6, 7)
_VECTOR_REGISTERS = {0x008: "vstart", 0x009: "vxsat", 0x00A: "vxrm", 0x00F: "vcsr"}
_VECTOR_REGISTERS |= {0xC20: "vl", 0xC21: "vtype", 0xC22: "vlenb"}
_FENCE = 0x0F


@cache
def _capstone() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV64 | capstone.CS_MODE_RISCVC)


def first(code: bytes, offset: int = 0) -> bytes:
    """Return the bytes of the instruction at `offset`. Its two lowest bits tell a compressed one."""
    return code[offset : offset + (4 if code[offset] & 3 == 3 else 2)]


@lru_cache(maxsize=1 << 16)
def describe(instruction: bytes) -> tuple[str | None, tuple[str, ...]]:
    """Return the text of `instruction`, if it has a name, and the features that it needs."""
    word = int.from_bytes(instruction, "little")
    opcode, kind = word & 0x7F, word >> 12 & 7
    if opcode == _OP_V:
        return f"{'vsetvl' if kind == 7 else 'vector operation'} ({word:#010x})", ("rvv",)
    if opcode in (_LOAD_FP, _STORE_FP) and kind in _VECTOR_WIDTHS:
        return f"vector {'load' if opcode == _LOAD_FP else 'store'} ({word:#010x})", ("rvv",)
    if opcode == _SYSTEM and kind & 3 and word >> 20 in _VECTOR_REGISTERS:
        return f"csr {_VECTOR_REGISTERS[word >> 20]}", ("rvv",)
    for _, _, mnemonic, operands in _capstone().disasm_lite(instruction, 0, 1):
        return f"{mnemonic} {operands}".strip(), ()
    # Zeros are padding or a deliberate trap, and an odd fence, such as `pause`, is a hint.
    harmless = not word or (opcode, kind) == (_FENCE, 0)
    return None, () if harmless else ("unknown",)


def beyond_baseline(code: bytes) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the offset and features of each instruction that needs any."""
    offset = 0
    while offset < len(code):
        instruction = first(code, offset)
        if features := describe(instruction)[1]:
            yield offset, features
        offset += len(instruction)
