"""C, C++ and Fortran, which share GCC's and Clang's drivers."""

from collections.abc import Mapping

from lab.images.host_tools import Twins
from lab.images.image import Image
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Target
from lab.toolchains import drivers, wrappers
from lab.toolchains.languages.language import Language

_BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump")


class C(Language):
    """The compilers with their wrappers, binutils, ccache and the generators of C."""

    twins = Twins(
        packages=(r"(clang|lld)-\d+", r"llvm-\d+-linker-tools", "ccache|bison|flex|swig|dwz|patchelf"),
        cross_packages=(r"(gcc|g\+\+|gfortran|cpp)-\d+", "binutils"),
    )

    def variables(self, image: Image, target: Target | None) -> dict[str, str]:
        triplet, is_cross = ARCHITECTURES[image.arch].triplet, image.platform.is_cross
        lead = f"{triplet}-" if is_cross else ""
        # By its full name, to tell a build that means the host compiler from one that ignores $CC.
        host = f"{ARCHITECTURES[image.platform.root].triplet}-"
        host = host if is_cross and image.has(f"/usr/bin/{host}gcc") else ""
        env = {
            **drivers.names(image),
            **{tool.upper(): lead + tool for tool in _BINUTILS},
            **dict.fromkeys(("HOSTCC", "CC_FOR_BUILD"), f"{host}gcc"),
            **dict.fromkeys(("HOSTCXX", "CXX_FOR_BUILD"), f"{host}g++"),
            "CCACHE_DISABLE": "1",
        }
        if image.compiler:
            env["COMPILER"] = str(image.compiler)
        if target:
            env["LAB_MARCH"] = target.march
        if target and target.march and "sve" in target.features:
            env["LAB_SVE_FLAGS"] = f"-march={target.march}"
        if target and target.sve_bits:
            env["LAB_SVE_LENGTH_FLAG"] = f"-msve-vector-bits={target.sve_bits}"
        return env

    def files(self, image: Image, env: Mapping[str, str], emulated: Target | None) -> dict[str, str]:
        return wrappers.files(image, image.path, env, emulated.qemu if emulated else None)
