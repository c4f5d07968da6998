"""The lab's x86_64 decoder against iced-x86, an independent one."""

import platform
import random
from pathlib import Path

import pytest

from lab.checks.machinecode import archive, isa, x86_features
from lab.checks.machinecode.functions import functions

if platform.machine() != "x86_64":
    pytest.skip("iced-x86 has wheels only for x86_64", allow_module_level=True)

from iced_x86 import Decoder

from tests.checks import x86_oracle as oracle


def random_instruction(chance):
    encoding = chance.choice(list(oracle.MAPS))
    fields = (chance.choice(oracle.MAPS[encoding]), chance.randrange(4), chance.randrange(2))
    head = bytearray(oracle.head(encoding, *fields, chance.randrange(3 if encoding == "evex" else 2)))
    if encoding != "legacy":
        head[1] ^= chance.randrange(8) << 5  # the high bits of the registers
    if encoding == "evex":
        head[3] |= chance.choice([0, 0x01, 0x10, 0x83])  # a mask, a broadcast or rounding, zeroing
    if encoding == "vex" and fields[0] == 1 and chance.random() < 0.5:
        head[:] = 0xC5, head[2]
    return chance.choice([b"", b"", b"\x64", b"\x67", b"\x66", b"\xf0"]) + head + chance.randbytes(11)


def test_any_instruction_has_the_size_and_features_that_iced_gives():
    chance, seen, wrong = random.Random(1), set(), []
    for code in (random_instruction(chance) for _ in range(100_000)):
        if (expected := Decoder(64, code).decode()).is_invalid or code.lstrip(b"\x64\x67\x66\xf0")[0] == 0x9B:
            continue
        features = oracle.needs(expected.code)
        found = isa.decode("x86_64", code[: expected.len])
        seen.update(features)
        if (features or (found and found.features)) and (
            not found or (found.size, found.features) != (expected.len, features)
        ):
            wrong.append((code[: expected.len].hex(), str(expected), features, found))
    assert wrong[:10] == []
    assert {"avx2", "avx512vnni", "avx512fp16", "avx512bf16", "avxvnni", "sse4.2", "xop", "cx16"} <= seen


def test_the_c_librarys_functions_are_split_as_iced_splits_them():
    (path,) = {word for word in Path("/proc/self/maps").read_text().split() if word.endswith("/libc.so.6")}
    codes = [f.code for elf in archive.objects(Path(path)) for f in functions(elf) if f.role == "function"]
    features = set()
    for code in codes[::4]:
        expected = [(one.ip, oracle.needs(one.code)) for one in Decoder(64, code)]
        assert [(one[0], one[-1]) for one in x86_features.instructions(code)] == expected
        features.update(*(needed for _, needed in expected))
    assert {"avx2", "avx512bw"} <= features


@pytest.mark.heavy
def test_the_table_is_up_to_date():
    assert Path(x86_features.__file__).with_name("x86_opcodes.txt").read_text() == oracle.table_text() + "\n"
