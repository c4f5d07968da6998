"""What a function's name says about it: SLEEF's names, the vector function ABI's (libmvec), and C's."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

Type = Literal["f32", "f64"]
Abi = Literal["scalar", "sse", "avx", "avx2", "avx512", "neon", "sve", "rvvm1", "rvvm2"]

SOURCES = Path(__file__).parent / "c"

_SLEEF = re.compile(r"Sleef_(?:[cf]inz_)?(?:fast)?([a-z0-9]+)(?:_(?:u(\d+))?([a-z][a-z0-9]*)?)?")
_SLEEF_VECTOR = re.compile(r"(\w+)([df])(1|2|4|8|16|x)")
# SLEEF's suffix: the ABI, and the features that the code needs beyond it.
_SLEEF_ISA: dict[str, tuple[Abi, tuple[str, ...]]] = {
    "purec": ("scalar", ()),
    "purecfma": ("scalar", ()),
    "sse2": ("sse", ()),
    "sse4": ("sse", ("sse4.1",)),
    "avx2128": ("sse", ("avx2", "fma")),
    "avx": ("avx", ()),
    "fma4": ("avx", ("fma4",)),
    "avx2": ("avx2", ("fma",)),
    "avx512f": ("avx512", ()),
    "advsimd": ("neon", ()),
    "sve": ("sve", ()),
    "rvvm1": ("rvvm1", ()),
    "rvvm2": ("rvvm2", ()),
}
_MANGLED = re.compile(r"_ZGV([bcdens])([NM])(1|2|4|8|16|32|64|x)(v{1,2})_(?:__)?(\w+?)(?:_u(\d+)|_finite)?")
_MANGLED_ISA: dict[str, Abi] = {"b": "sse", "c": "avx", "d": "avx2", "e": "avx512", "n": "neon", "s": "sve"}


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a function's name implies about how to measure it. None where it implies nothing."""

    reference: str | None = None
    type: Type | None = None
    abi: Abi | None = None
    lanes: int | None = None
    bound: float | None = None
    features: tuple[str, ...] = ()


@cache
def references() -> dict[str, int]:
    """The reference functions, each with its number of arguments."""
    rows = re.findall(r"^(UNARY|BINARY)\((\w+),", (SOURCES / "references.def").read_text(), re.MULTILINE)
    return {name: 1 if kind == "UNARY" else 2 for kind, name in rows}


def abi_features(abi: Abi) -> tuple[str, ...]:
    others = {"sse": "sse2", "avx512": "avx512f", "rvvm1": "rvv", "rvvm2": "rvv"}
    return () if abi == "scalar" else (others.get(abi, abi),)


def infer(symbol: str, arch: str) -> Traits:
    if match := _SLEEF.fullmatch(symbol):
        return _sleef(match[1], match[2], match[3], arch)
    if match := _MANGLED.fullmatch(symbol):
        isa, mask, lanes, arguments, name, accuracy = match.groups()
        reference, type = _c_name(name)
        # Only SVE passes its mask in a register that the driver sets.
        if reference is None or references()[reference] != len(arguments) or (mask == "M" and isa != "s"):
            return Traits()
        return Traits(
            reference=reference,
            type=type,
            abi=_MANGLED_ISA[isa],
            lanes=None if lanes == "x" else int(lanes),
            bound=_sleef_bound(reference, accuracy) if accuracy else None,
        )
    reference, type = _c_name(symbol)
    return Traits(reference=reference, type=type, abi="scalar" if reference else None)


def _c_name(name: str) -> tuple[str | None, Type | None]:
    if name in references():
        return name, "f64"
    if name.endswith("f") and name[:-1] in references():
        return name[:-1], "f32"
    return None, None


def _sleef(stem: str, accuracy: str | None, isa: str | None, arch: str) -> Traits:
    reference, type = _c_name(stem)
    if reference and not isa:
        return Traits(reference=reference, type=type, abi="scalar", bound=_sleef_bound(reference, accuracy))
    vector = _SLEEF_VECTOR.fullmatch(stem)
    if not vector or vector[1] not in references():
        return Traits()
    reference, letter, width = vector.groups()
    abi: Abi | None
    features: tuple[str, ...] = ()
    if isa:
        abi, features = _SLEEF_ISA.get(isa.removesuffix("nofma"), (None, ()))
        if isa == "purecfma" and arch == "x86_64":
            features = ("avx2", "fma")
    elif width == "1":
        abi = "scalar"
    else:  # it chooses its code at run time
        by_bytes: dict[int, Abi] = {16: "neon" if arch == "aarch64" else "sse", 32: "avx", 64: "avx512"}
        abi = "sve" if width == "x" else by_bytes.get(int(width) * (4 if letter == "f" else 8))
    return Traits(
        reference=reference,
        type="f32" if letter == "f" else "f64",
        abi=abi,
        bound=_sleef_bound(reference, accuracy),
        features=features,
    )


def _sleef_bound(reference: str, accuracy: str | None) -> float:
    if accuracy is None:
        return 0.5
    if accuracy == "05":  # SLEEF's manual gives these a little more than half an ULP
        return 0.506 if reference in ("sinpi", "cospi") else 0.5001
    return int(accuracy) / 10
