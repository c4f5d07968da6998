"""The features that aarch64 instructions need, in the target table's names.

Capstone gives the text. Its own feature groups are incomplete, so the rules are here.
"""

import re
from array import array
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

# A pattern matches a whole mnemonic. Hints (paciasp, bti, xpaclri) are no-ops on older CPUs and need nothing.
_GENERAL = {
    "aes": r"aes(e|d|i?mc)",
    "sha2": r"sha(1|256)\w+",
    "sha3": r"sha512\w+|eor3|rax1|xar|bcax",
    "sm4": r"sm[34]\w+",
    "crc": r"crc32\w+",
    "lse": r"(casp?|swp|(ld|st)(add|clr|eor|set|[su]max|[su]min))a?l?[bh]?",
    "lor": r"(ldlar|stllr)[bh]?",
    "fp16fml": r"fml[as]l2?",
    "rdm": r"sqrdml[as]h",
    "dotprod": r"[su]dot",
    "rcpc": r"ldapr[bh]?",
    "rcpc2": r"(ldapur|stlur)\w*",
    "fcma": r"fcmla|fcadd",
    "jscvt": r"fjcvtzs",
    "pauth": r"(pac|aut)[id]z?[ab]|pacga|xpac[id]|(bl?r|e?ret|ldr)a[ab]z?",
    "i8mm": r"(s|u|us)mmla|usdot|sudot",
    "bf16": r"bf(dot|mmla|mlal[bt]|cvt\w*)",
    "mops": r"cpyf?[pme]\w*|setg?[pme]t?n?",
    "flagm": r"cfinv|rmif|setf(8|16)",
    "flagm2": r"axflag|xaflag",
    "frintts": r"frint(32|64)[xz]",
    "mte": r"irg|gmi|addg|subg|subps?|cmpp|ldgm?|stz?2?g|stz?gm|stgp|setg[pme]t?n?",
    "sb": r"sb",
    "ls64": r"(ld|st)64b\w*",
    "wfxt": r"wf[ei]t",
    "tme": r"t(start|commit|cancel|test)",
    "hbc": r"bc\.\w+",
    "sme": r"smst(art|op)",
}
_SYSTEM_REGISTERS = {"svcr": "sme", "tpidr2_el0": "sme", "rndr": "rng", "rndrrs": "rng", "dit": "dit"}
_WITHIN_SVE = {
    ("sme",): r"rdsvl|adds[vp]l|psel|revd|[su]clamp",
    ("i8mm", "sve"): _GENERAL["i8mm"],
    ("bf16", "sve"): _GENERAL["bf16"],
    ("sve",): r"[su]dot",
    ("sve2aes", "sve2"): _GENERAL["aes"],
    ("sve2sha3", "sve2"): r"rax1",
    ("sve2sm4", "sve2"): _GENERAL["sm4"],
    ("sve2bitperm", "sve2"): r"bdep|bext|bgrp",
    ("f64mm", "sve"): r"ld1ro[bhwd]",
    ("sve2",): r"while(g[et]|h[is]|rw|wr)|f(add|max|min)(nm)?p|fcvt(lt|nt|x|xnt)|fml[as]l[bt]|flogb"
    r"|[su]qshlu?|[su]rshr",
}
# (mask, value) of the SVE2 encodings whose mnemonics are too many to list, or are shared with SVE.
_SVE2_ENCODINGS = (
    (0xFE000000, 0x44000000),  # widening, narrowing, saturating and indexed integer arithmetic
    (0xFF20E000, 0x04206000),  # unpredicated multiplies
    (0xFF20F800, 0x04203800),  # bitwise operations on three vectors
    (0xFF20FC00, 0x04203400),  # xar
    (0xFFE0E000, 0x05600000),  # ext of a register pair
    (0xFF3FE000, 0x052D8000),  # splice of a register pair
    (0xFF20F800, 0x05202800),  # tbl of a register pair, tbx
)
# The top bytes of branches, loads, stores and integer arithmetic that no extension shares. They are most of
# any program, and skip the disassembler. Bit 23 tells add and sub from the addg and subg of memory tagging.
_PLAIN_BYTES = bytes.fromhex(
    "14151617 94959697 34353637 b4b5b6b7 10305070 90b0d0f0 3171b1f1 12133233 525372 9293b2b3 d2d3f2 1b9b"
    "0a0b2a2b 4a4b6a6b 8a8baaab cacbeaeb 3979b9f9 3d7dbdfd 2829a8a9 2c2d6c6d acad"
)
_PLAIN = {top << 1 | bit for top in _PLAIN_BYTES for bit in (0, 1)} | {
    top << 1 for top in b"\x11\x51\x91\xd1"
}
_HALF = re.compile(r"\bh\d|\.[248]?h\b")


FEATURES = frozenset({*_GENERAL, *_SYSTEM_REGISTERS.values(), "neon", "fp16", "f32mm"}.union(*_WITHIN_SVE))


@cache
def _general(mnemonic: str) -> tuple[str, ...]:
    return tuple(name for name, pattern in _GENERAL.items() if re.fullmatch(pattern, mnemonic))


@cache
def _within_sve(mnemonic: str) -> tuple[str, ...]:
    return next((names for names, pattern in _WITHIN_SVE.items() if re.fullmatch(pattern, mnemonic)), ())


@cache
def _capstone() -> Any:
    import capstone

    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def disassemble(word: int, address: int = 0) -> str | None:
    for _, _, mnemonic, operands in _capstone().disasm_lite(word.to_bytes(4, "little"), address, 1):
        return f"{mnemonic} {operands}".strip()
    return _streaming_arithmetic(word)


def _streaming_arithmetic(word: int) -> str | None:
    """Return the text of SME's instructions that size a frame, which Capstone does not know."""
    to, source = ("sp" if number == 31 else f"x{number}" for number in (word & 31, word >> 16 & 31))
    count = (word >> 5 & 31) - (word >> 5 & 32)
    if word & 0xFFFFF800 == 0x04BF5800:
        return f"rdsvl {to}, #{count}"
    if word & 0xFFA0F800 == 0x04205800:
        return f"adds{'p' if word >> 22 & 1 else 'v'}l {to}, {source}, #{count}"
    return None


@lru_cache(maxsize=1 << 16)
def needs(word: int) -> tuple[str, ...]:
    """Return the features that the instruction `word` needs beyond armv8-a."""
    # Capstone does not know SME2 or SVE2.1, but they lie in the same two regions of the encoding.
    if word & 0x9E000000 == 0x80000000:
        return ("sme",)
    mnemonic, _, operands = (disassemble(word) or "").partition(" ")
    if word & 0x1E000000 == 0x04000000:
        return _needs_in_sve(word, mnemonic, operands) if mnemonic else ("sve",)
    if mnemonic in ("mrs", "msr"):
        return tuple(
            _SYSTEM_REGISTERS[name] for name in operands.lower().split(", ") if name in _SYSTEM_REGISTERS
        )
    if mnemonic in ("pmull", "pmull2") and ".1q" in operands:
        return ("aes",)
    features = _general(mnemonic)
    if features in ((), ("fcma",)) and _computes_in_half_precision(mnemonic, operands):
        return (*features, "fp16")
    return features


def _computes_in_half_precision(mnemonic: str, operands: str) -> bool:
    """Return whether it needs fp16. Merely converting to and from half precision is in armv8-a."""
    floating = mnemonic.startswith("f") or mnemonic in ("scvtf", "ucvtf")
    converts = mnemonic in ("fcvt", "fcvtl", "fcvtl2", "fcvtn", "fcvtn2")
    return floating and not converts and bool(_HALF.search(operands))


def _needs_in_sve(word: int, mnemonic: str, operands: str) -> tuple[str, ...]:
    if features := _within_sve(mnemonic):
        return features
    if mnemonic == "fmmla":
        return ("f32mm" if ".s" in operands else "f64mm", "sve")
    if ".q" in operands and mnemonic.startswith(("zip", "uzp", "trn")):
        return ("f64mm", "sve")
    if ".q" in operands and mnemonic.startswith("pmull"):
        return ("sve2aes", "sve2")
    gathers = mnemonic.startswith(("ldnt1", "stnt1")) and "[z" in operands
    if gathers or any(word & mask == value for mask, value in _SVE2_ENCODINGS):
        return ("sve2",)
    return ("sve",)


def words(code: bytes) -> "array[int]":
    return array("I", code[: len(code) & ~3])


def beyond_baseline(code: bytes) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield the offset and features of each instruction that needs any."""
    for index, word in enumerate(words(code)):
        if word >> 23 not in _PLAIN and (features := needs(word)):
            yield 4 * index, features
