"""A compiler as `compiler:` names it, apart from any architecture, and the packages that hold it."""

import re
from dataclasses import dataclass
from typing import Self

from lab.errors import UsageError
from lab.images import conda
from lab.targets.architectures import ARCHITECTURES

SECOND_COMPILER = "LAB_SECOND_COMPILER"
"""The variable by which `lab bisect` gives a side one more compiler."""
PATTERN = r"(gcc|clang)(?:-(\d+))?"
DRIVERS = "/opt/lab/drivers"
"""Where a cross image has the target's own compiler drivers unpacked."""


@dataclass(frozen=True, order=True)
class Compiler:
    """GCC or Clang, in one major version."""

    family: str
    version: str = ""
    """Empty for the image's own."""

    @classmethod
    def named(cls, name: str) -> Self:
        if not (found := re.fullmatch(PATTERN, name)):
            raise UsageError(
                f"`{name}` is not a compiler", hint="Write it like gcc, clang-19, rust-1.85 or go-1.24."
            )
        return cls(found[1], found[2] or "")

    def __str__(self) -> str:
        return self.family + self.suffix

    @property
    def suffix(self) -> str:
        return f"-{self.version}" if self.version else ""

    def debian_packages(self, *, cross: bool) -> tuple[str, ...]:
        """Return its packages. Only the first must exist."""
        if self.family == "clang":
            return (str(self),)
        return tuple(f"{name}{self.suffix}{'-$TRIPLET' if cross else ''}" for name in ("g++", "gfortran"))

    def debian_driver(self, arch: str) -> str:
        """Return the path at which Debian has its C driver for `arch`. It needs a version."""
        if self.family == "clang":
            return f"/usr/lib/llvm-{self.version}/bin/clang"
        return f"/usr/bin/{ARCHITECTURES[arch].triplet}-{self}"

    def conda_packages(self, arch: str) -> tuple[str, ...]:
        """Return its packages on conda-forge. Only the first must exist."""
        version = f"={self.version}" if self.version else ""
        if self.family == "clang":
            return (f"clangxx{version}",)
        return tuple(f"{name}_impl_{conda.platform(arch)}{version}" for name in ("gxx", "gfortran"))

    @property
    def drivers(self) -> dict[str, str]:
        """Its drivers' plain names, by the variable that names each."""
        if self.family == "clang":
            return {"CC": "clang", "CXX": "clang++"}
        return {"CC": "gcc", "CXX": "g++", "FC": "gfortran"}
