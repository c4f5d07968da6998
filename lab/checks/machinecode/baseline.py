"""The features that a baseline such as `armv8.2-a+dotprod` or `x86-64-v2` guarantees."""

from dataclasses import dataclass

from lab.checks.machinecode.isa import feature_names
from lab.errors import unknown

# What each level adds to the one before.
_ARMV8 = ["", "lse crc rdm lor", "", "pauth rcpc fcma jscvt", "dotprod flagm rcpc2 dit", "sb frintts flagm2"]
_ARMV8 += ["i8mm bf16", "wfxt", "mops hbc", ""]
_X86 = ["", "sse3 ssse3 sse4.1 sse4.2 popcnt cx16 lahf", "avx avx2 bmi1 bmi2 f16c fma lzcnt movbe xsave"]
_X86 += ["avx512f avx512bw avx512cd avx512dq avx512vl"]

_LEVELS = {
    "armv8-a": "",
    **{f"armv8.{minor}-a": " ".join(_ARMV8[: minor + 1]) for minor in range(1, 10)},
    **{
        f"armv9{f'.{minor}' if minor else ''}-a": " ".join(("sve2", *_ARMV8[: minor + 6]))
        for minor in range(5)
    },
    "x86-64": "",
    **{f"x86-64-v{level}": " ".join(_X86[:level]) for level in range(1, 5)},
    "rv64gc": "",
    "rv64gcv": "rvv",
}
_COMPILER_NAMES = {"crypto": "aes sha2", "rdma": "rdm", "memtag": "mte", "simd": "neon", "bmi": "bmi1"}
_IMPLIES = {"sve2": "sve fp16 fcma", "sve": "fp16 fcma", "fp16fml": "fp16", "sha3": "sha2"}


@dataclass(frozen=True)
class Baseline:
    """The CPU features that code may use without testing for them."""

    name: str
    arch: str
    features: frozenset[str]


def parse(name: str) -> Baseline:
    """Parse a baseline's name. Raises ValueError for an unknown level or extension."""
    level, *extensions = (part.strip() for part in name.lower().split("+"))
    if level not in _LEVELS:
        raise ValueError(unknown("baseline", level, _LEVELS))
    arch = {"arm": "aarch64", "x86": "x86_64", "rv6": "riscv64"}[level[:3]]
    features = set(_LEVELS[level].split())
    for extension in extensions:
        for feature in _COMPILER_NAMES.get(extension, extension.replace("-", "")).split(" "):
            if feature not in feature_names(arch):
                raise ValueError(unknown(f"{arch} feature", extension, feature_names(arch)))
            features.add(feature)
    implied = " ".join(_IMPLIES.get(feature, "") for feature in features).split()
    return Baseline(name, arch, frozenset(features.union(implied)))
