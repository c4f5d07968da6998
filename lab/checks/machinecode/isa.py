"""Which CPU features an instruction needs."""

from collections.abc import Iterator
from dataclasses import dataclass

from lab.checks.machinecode import arm_features, riscv_features

ARCHES = ("aarch64", "x86_64", "riscv64")


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """One decoded instruction, of any architecture."""

    text: str
    size: int
    features: tuple[str, ...]
    """What it needs beyond armv8-a, x86-64-v1 or rv64gc, the most specific first."""


def decode(arch: str, code: bytes) -> Instruction | None:
    """Return the first instruction in `code`, or None if it is not valid or `arch` has no decoder."""
    if arch == "aarch64" and len(code) >= 4:
        word = int.from_bytes(code[:4], "little")
        if text := arm_features.disassemble(word):
            return Instruction(text=text, size=4, features=arm_features.needs(word))
    if arch == "riscv64" and code:
        text, features = riscv_features.describe(instruction := riscv_features.first(code))
        if text:
            return Instruction(text=text, size=len(instruction), features=features)
    if arch == "x86_64":
        from lab.checks.machinecode import x86_features

        match next(x86_features.instructions(code), None):
            case (0, size, mnemonic, operands, features):
                text = f"{mnemonic} {operands}".strip() or f"(bytes {code[:size].hex(' ')})"
                return Instruction(text=text, size=size, features=features)
    return None


def beyond_baseline(arch: str, code: bytes) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the offset and features of each instruction in `code` that needs any. `arch` is one of ARCHES."""
    if arch == "aarch64":
        return arm_features.beyond_baseline(code)
    if arch == "riscv64":
        return riscv_features.beyond_baseline(code)
    from lab.checks.machinecode.x86_features import instructions

    return ((offset, features) for offset, _, _, _, features in instructions(code) if features)


def feature_names(arch: str) -> frozenset[str]:
    """Return every feature that can be recognised in code for `arch`."""
    if arch == "x86_64":
        from lab.checks.machinecode import x86_features

        return x86_features.FEATURES
    return {"aarch64": arm_features.FEATURES, "riscv64": riscv_features.FEATURES}.get(arch, frozenset())


def text_at(arch: str, code: bytes, offset: int) -> str:
    """The instruction at `offset`, for a message."""
    instruction = decode(arch, code[offset : offset + 15])
    return instruction.text if instruction else f"(bytes {code[offset : offset + 4].hex(' ')})"
