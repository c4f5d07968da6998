"""Rust."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lab.images.host_tools import HOST
from lab.images.image import Image
from lab.images.toolchains import Family
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target
from lab.toolchains import launchers
from lab.toolchains.drivers import HOST_TOOL
from lab.toolchains.languages.language import Language
from lab.toolchains.languages.python import host_python
from lab.toolchains.scripts.rust_command import MARK

if TYPE_CHECKING:
    from lab.toolchains.statements import Statements

_SAME_NAMES = """
    neon aes sha2 sha3 sm4 crc lse fp16 rdm dotprod rcpc fcma sve sve2 i8mm bf16
    sse2 sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi1 bmi2 lzcnt movbe sha"""
FEATURES = {name: name for name in _SAME_NAMES.split()} | {
    "fp16fml": "fhm",
    "jscvt": "jsconv",
    "pauth": "paca,+pacg",
    "cx16": "cmpxchg16b",
    "pclmul": "pclmulqdq",
}
"""Rust's names for those of the lab's features that it has."""


def triple(arch: str) -> str:
    name = ARCHITECTURES[arch].triplet.partition("-")[0].replace("riscv64", "riscv64gc")
    return f"{name}-unknown-linux-gnu"


class Rust(Language):
    """rustc, rustdoc and Cargo. They are the machine's, and pass for the target's."""

    family = Family(
        name="rust",
        debian_package="rustc",
        debian_script=Path(__file__).parents[1] / "files/debian-rust.sh",
        conda_package="rust",
        conda_target_package="rust-std-{}-unknown-linux-gnu",
    )
    suffixes = (".rs",)

    def statements(self, text: bytes) -> "Statements":
        from lab.toolchains.languages.rust_statements import RustStatements

        return RustStatements(text)

    def variables(self, image: Image, target: Target | None) -> dict[str, str]:
        if not (image.toolchain(self.family) and _has_two_sides(image)):
            return {}
        return {f"CARGO_PROFILE_{one}_BUILD_OVERRIDE_CODEGEN_UNITS": MARK for one in ("DEV", "RELEASE")}

    def files(self, image: Image, env: Mapping[str, str], emulated: Target | None) -> dict[str, str]:
        if not (folder := image.toolchain(self.family)):
            return {}
        settings = {
            "folder": folder,
            "sides": _sides(image, folder) if _has_two_sides(image) else None,
            "native": emulated and _native(emulated),
        }
        compilers = launchers.wrapped("rust", ("rustc", "rustdoc"), settings, host_python(image))
        return compilers | launchers.plain(folder, ["cargo"] * image.has(f"{folder}/bin/cargo"))


def _has_two_sides(image: Image) -> bool:
    return image.platform.tools != image.arch


def _sides(image: Image, folder: str) -> dict[str, object]:
    machine, target = (ARCHITECTURES[arch] for arch in (image.platform.build, image.arch))
    linkers = (f"{folder}/bin/{name}-gcc" for name in ("machine", f"{image.platform.build}-conda-linux-gnu"))
    options = [f"linker={next(filter(image.has, linkers))}", f"link-arg=-Wl,--build-id=0x{HOST_TOOL.hex()}"]
    options += [f"link-arg=-Wl,--dynamic-linker={HOST}/ld.so"] * image.platform.is_hybrid
    return {
        "target": triple(image.arch),
        "target_options": [f"linker={target.triplet}-gcc"] * image.platform.is_cross,
        "machine_options": options,
        "alike": machine.endian == target.endian,
    }


def _native(target: Target) -> list[str]:
    """Return the options of `-C` that `target-cpu=native` comes to, or none if that is not known."""
    features = ",".join(f"+{FEATURES[name]}" for name in target.features if name in FEATURES)
    return [f"target-feature={features}"] if features else []
