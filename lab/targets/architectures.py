"""Each architecture's names in Debian, GCC, Meson and ELF, and the features that the probe reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """One architecture's names in other tools, its default CPUs and its features."""

    debian: str
    triplet: str
    meson_family: str
    elf_machine: int
    ptrace_call: int
    """The number of that system call."""
    endian: Literal["little", "big"] = "little"
    default_target: str
    """What the bare name means on a machine of another architecture."""
    build_cpu: str = "max"
    """QEMU's CPU for programs that a build runs. A build serves every target, so it has every instruction."""
    features: tuple[str, ...]


ARCHITECTURES: dict[str, Architecture] = {
    "x86_64": Architecture(
        debian="amd64",
        triplet="x86_64-linux-gnu",
        meson_family="x86_64",
        elf_machine=62,
        ptrace_call=101,
        default_target="x86_64/v3",
        features=(
            *("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "avx", "avx2", "fma", "f16c"),
            *("bmi1", "bmi2", "lzcnt", "movbe", "aes", "pclmul", "sha"),
            *("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
        ),
    ),
    "aarch64": Architecture(
        debian="arm64",
        triplet="aarch64-linux-gnu",
        meson_family="aarch64",
        elf_machine=183,
        ptrace_call=117,
        default_target="aarch64/neoverse-n1",
        build_cpu="max,pauth-impdef=on",
        features=(
            *("neon", "aes", "sha2", "sha3", "sm4", "crc", "lse", "fp16", "fp16fml", "rdm", "dotprod"),
            *("rcpc", "fcma", "jscvt", "pauth", "sve", "sve2", "i8mm", "bf16", "sme", "mops"),
        ),
    ),
    "ppc64le": Architecture(
        debian="ppc64el",
        triplet="powerpc64le-linux-gnu",
        meson_family="ppc64",
        elf_machine=21,
        ptrace_call=26,
        default_target="ppc64le",
        build_cpu="power10",
        features=("altivec", "vsx"),
    ),
    "s390x": Architecture(
        debian="s390x",
        triplet="s390x-linux-gnu",
        meson_family="s390x",
        elf_machine=22,
        ptrace_call=26,
        endian="big",
        default_target="s390x",
        features=("vx", "vxe"),
    ),
    "riscv64": Architecture(
        debian="riscv64",
        triplet="riscv64-linux-gnu",
        meson_family="riscv64",
        elf_machine=243,
        ptrace_call=117,
        default_target="riscv64",
        features=("rvv",),
    ),
}

BY_ELF_MACHINE = {arch.elf_machine: name for name, arch in ARCHITECTURES.items()}

FEATURES = frozenset(feature for arch in ARCHITECTURES.values() for feature in arch.features)

VECTOR_LENGTHS = {
    "SME": (128, 256, 512, 1024, 2048),
    "SVE": (128, 256, 512, 1024, 2048),
    "RVV": (128, 256, 512, 1024),
}
"""The features whose length varies, with QEMU's lengths. A CPU has each in a field like `sve_bits`."""
