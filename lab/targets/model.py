"""What a target is, and what the probe sees of one."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from lab.config.fields import Many, Size, Strict
from lab.targets.architectures import VECTOR_LENGTHS

Arch = Literal["x86_64", "aarch64", "ppc64le", "s390x", "riscv64"]


# What the lab knew before it stored `Target.known`. This list never changes.
_FIRST_KNOWN = (
    *("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "avx", "avx2", "fma", "f16c", "bmi1"),
    *("bmi2", "lzcnt", "movbe", "aes", "pclmul", "sha", "avx512f", "avx512bw", "avx512cd", "avx512dq"),
    *("avx512vl", "neon", "sha2", "sha3", "sm4", "crc", "lse", "fp16", "fp16fml", "rdm", "dotprod", "rcpc"),
    *("fcma", "jscvt", "pauth", "sve", "sve2", "i8mm", "bf16", "sme", "mops"),
    *("altivec", "vsx", "vx", "vxe", "rvv"),
)


class Target(Strict):
    """A CPU to test on, and what the probe must see of it."""

    name: str
    arch: Arch
    qemu: str | None = None
    """QEMU's `-cpu` option; None if only real hardware can be this CPU."""
    features: Many[str] = ()
    without: tuple[str, ...] | None = None
    """The features that it must lack. None stands for all that it doesn't list."""
    known: tuple[str, ...] = _FIRST_KNOWN
    """The features that the lab knew when it read this row. A replay is blind to any that it learnt since."""
    sve_bits: int | None = None
    sme_bits: int | None = None
    rvv_bits: int | None = None
    march: str = ""
    """The value of `$LAB_MARCH`."""
    part: str | None = None
    """The Arm implementer and part number, such as `0x41:0xd0c`, by which real hardware is recognised."""
    aliases: Many[str] = ()
    page_size: Size | None = None
    cpus: Annotated[int, Field(ge=1, le=1024)] | None = None

    def known_among(self, features: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in features if name in self.known)

    def forbidden_among(self, features: tuple[str, ...]) -> list[str]:
        unlisted = [name for name in self.known_among(features) if name not in self.features]
        return [name for name in unlisted if self.without is None or name in self.without]


@dataclass(frozen=True, kw_only=True)
class Observed:
    """A CPU as a process running on it sees it."""

    arch: str
    features: tuple[str, ...] = ()
    sve_bits: int | None = None
    sme_bits: int | None = None
    rvv_bits: int | None = None
    page_size: int = 4096
    midr: int | None = None
    model: str = ""

    @property
    def part(self) -> str | None:
        return None if self.midr is None else f"{self.midr >> 24 & 0xFF:#04x}:{self.midr >> 4 & 0xFFF:#05x}"


def lengths(cpu: Target | Observed) -> dict[str, int]:
    """Return the vector lengths that are known of `cpu`, such as `{"SVE": 256}`."""
    return {name: bits for name in VECTOR_LENGTHS if (bits := getattr(cpu, f"{name.lower()}_bits"))}


def length_fields(cpu: Observed) -> dict[str, int | None]:
    """Return the vector lengths of `cpu`, as a Target's fields."""
    return {f"{name.lower()}_bits": lengths(cpu).get(name) for name in VECTOR_LENGTHS}


def unequal_lengths(one: Target | Observed, other: Observed) -> list[str]:
    """Return the vector features whose lengths are known of both, and differ."""
    return [name for name, bits in lengths(one).items() if lengths(other).get(name, bits) != bits]
