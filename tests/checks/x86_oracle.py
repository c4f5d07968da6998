"""What iced-x86 says of x86_64 instructions. It has no wheels for Arm, so only the tests depend on it.

`python -m tests.checks.x86_oracle > lab/checks/machinecode/x86_opcodes.txt` makes the lab's table from it.
"""

from collections import defaultdict
from functools import cache
from itertools import product

from iced_x86 import CpuidFeature, Decoder, DecoderOptions, Instruction, Mnemonic

from lab.checks.machinecode.x86_features import FIELDS, PREFIXES

HEADER = """\
# The x86_64 opcodes that need more than x86-64-v1. Made by `python -m tests.checks.x86_oracle`.
# features | encoding and opcode map | the fields that must match | bytes after ModRM's operand | opcodes"""

EVERY_CPU = {"cmov", "cx8", "clfsh", "cpuid", "fxsr", "mmx", "msr", "multibytenop", "pause", "rdpmc", "sep"}
EVERY_CPU |= {"sse", "sse2", "syscall", "tsc", "x64", "fpu", "fpu287", "fpu387"}
EVERY_CPU |= {"intel8086", "intel186", "intel286", "intel386", "intel486"}
NO_OP_IF_ABSENT = {"cet_ibt", "cldemote", "mpx", "prefetchiti", "prefetchw", "prefetchwt1"}
RENAMED = {"sse4_1": "sse4.1", "sse4_2": "sse4.2", "cmpxchg16b": "cx16", "pclmulqdq": "pclmul"}
RENAMED |= {"vpclmulqdq": "vpclmul", "hle_or_rtm": "rtm", "cet_ss": "shstk"}
NAMES = {
    number: RENAMED.get(name.lower(), name.lower().replace("_", ""))
    for name, number in vars(CpuidFeature).items()
    if isinstance(number, int) and name.lower() not in EVERY_CPU | NO_OP_IF_ABSENT
}
BY_MNEMONIC = {
    # Compilers emit tzcnt for any CPU: without BMI1 it runs as bsf, which agrees on all but zero.
    Mnemonic.TZCNT: (),
    Mnemonic.RDSSPD: (),
    Mnemonic.RDSSPQ: (),
    # The first 64-bit CPUs left these two out.
    Mnemonic.LAHF: ("lahf",),
    Mnemonic.SAHF: ("lahf",),
}
MAPS = {"legacy": (0, 1, 2, 3), "vex": (1, 2, 3), "evex": (1, 2, 3, 5, 6), "xop": (8, 9, 10)}
PREFIX_OR_ESCAPE = {*bytes.fromhex("0f 26 2e 36 3e 62 64 65 66 67 8f 9b c4 c5 f0 f2 f3"), *range(0x40, 0x50)}


@cache
def needs(code):
    """The features of one of iced's `Code`s, the most specific first."""
    instruction = Instruction()
    instruction.code = code
    names = [NAMES[number] for number in instruction.cpuid_features() if number in NAMES]
    names.sort(key=lambda name: name in ("avx", "avx512f", "avx512vl"))
    return BY_MNEMONIC.get(instruction.mnemonic, tuple(names))


def head(encoding, table, prefix, w, length):
    """The bytes before the opcode."""
    if encoding == "legacy":
        return bytes.fromhex(("", "66", "f3", "f2")[prefix] + "48" * w + ("", "0f", "0f38", "0f3a")[table])
    if encoding == "evex":
        return bytes([0x62, 0xF0 | table, w << 7 | 0x7C | prefix, length << 5 | 8])
    return bytes([0xC4 if encoding == "vex" else 0x8F, 0xE0 | table, w << 7 | 0x78 | length << 2 | prefix])


def forms(encoding, table, opcode):
    """For each valid setting of the FIELDS: the features and the immediate's size, or () for no feature."""
    lengths = range({"legacy": 1, "evex": 3}.get(encoding, 2))
    for fields in product(range(4), (0, 1), lengths, (0, 1), range(8), range(8)):
        prefix, w, length, is_register, reg, rm = fields
        if rm and not (is_register and encoding == "legacy"):
            continue
        start = head(encoding, table, prefix, w, length) + bytes([opcode])
        operand = bytes([0xC0 | reg << 3 | rm] if is_register else [reg << 3 | 4, 0x20])
        # 9e is also 3DNow's pfadd, whose opcode stands where an immediate would.
        found = Decoder(64, start + operand + b"\x9e" * 8, DecoderOptions.NO_INVALID_CHECK).decode()
        if not found.is_invalid:
            rest = found.len - len(start) - len(operand)
            yield fields, needs(found.code) and (needs(found.code), "no ModRM" if rest < 0 else rest)


def rows(encoding, table, opcode):
    """Without the fields that make no difference to this opcode."""
    known = dict(forms(encoding, table, opcode))
    for index in (5, 4, 3, 1, 2):
        merged = defaultdict(set)
        for fields, value in known.items():
            merged[*fields[:index], None, *fields[index + 1 :]].add(value)
        if all(len(values) == 1 for values in merged.values()):
            known = {fields: values.pop() for fields, values in merged.items()}
    rows = {(tuple((number,) for number in fields), value) for fields, value in known.items() if value}
    for index in reversed(range(len(FIELDS))):
        joined = defaultdict(list)
        for fields, value in rows:
            joined[fields[:index], fields[index + 1 :], value] += fields[index]
        rows = {((*left, tuple(sorted(all)), *right), value) for (left, right, value), all in joined.items()}
    for fields, (features, rest) in rows:
        words = [[PREFIXES[number] for number in fields[0]], *fields[1:]]
        conditions = [
            f"{name}={','.join(map(str, values))}"
            for name, values in zip(FIELDS, words, strict=True)
            if values != (None,)
        ]
        yield f"{' '.join(features)} | {encoding} {table} | {' '.join(conditions)} | {rest}"


def table_text():
    opcodes = defaultdict(list)
    for encoding, table, opcode in ((e, t, o) for e in MAPS for t in MAPS[e] for o in range(256)):
        escapes = {0: PREFIX_OR_ESCAPE, 1: (0x38, 0x3A)}.get(table, ()) if encoding == "legacy" else ()
        for row in () if opcode in escapes else rows(encoding, table, opcode):
            opcodes[row].append(opcode)
    return "\n".join([HEADER, *(f"{row} | {bytes(opcodes[row]).hex(' ')}" for row in sorted(opcodes))])


if __name__ == "__main__":
    print(table_text())
