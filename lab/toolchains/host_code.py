"""Find a cross build that ignored `$CC`, and so made code for the build machine in place of the target's."""

import re
from pathlib import Path

from lab.targets.architectures import ARCHITECTURES
from lab.toolchains.products import Products

_BY_NAME = re.compile(r"(cc|c\+\+|gcc|g\+\+|c[89]9-gcc)(-\d+)?")


def compilers_called(tmp: Path) -> set[str]:
    """Return the names that `ccache-compile.sh` noted in a build's `/tmp`."""
    notes = tmp / ".lab-compilers"
    return (
        set(notes.read_text(errors="replace").split())
        if notes.is_file() and not notes.is_symlink()
        else set()
    )


def host_code_only(arch: str, products: Products, compilers: set[str], *, passed: bool) -> str | None:
    """Return what a cross build for `arch` made in place of code for it, or None.

    A build may make tools with `$HOSTCC`, and one that failed may not have reached the target's code.
    """
    if arch in products.architectures:
        return None
    triplet = ARCHITECTURES[arch].triplet
    for_target = any(name.startswith((triplet, "clang")) for name in compilers)
    by_name = sorted(filter(_BY_NAME.fullmatch, compilers))
    strays = [(name, other) for other, names in sorted(products.programs.items()) for name in names]
    fix = "compile with $CC, or set `build_mode: hybrid`; a build of tools takes `arch: host`"
    if passed and strays and (by_name or not compilers):
        return f"the build made `{strays[0][0]}` for {strays[0][1]}, and nothing for {arch}; {fix}"
    if by_name and not for_target:
        return f"the build called `{by_name[0]}` by name, and compiled nothing for {arch}; {fix}"
    return None
