"""Find a cross build that ignored `$CC`, and so made code for the build machine in place of the target's."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lab.targets.architectures import ARCHITECTURES
from lab.toolchains.products import Products

_FOR_THE_HOST = re.compile(r"\$\{?(?:HOSTC|C\w+_FOR_BUILD)[^\n;&]*")
_BY_NAME = re.compile(r"(cc|c\+\+|gcc|g\+\+|c[89]9-gcc)(-\d+)?")


def compilers_called(tmp: Path) -> set[str]:
    """Return the names that `ccache-compile.sh` noted in a build's `/tmp`."""
    notes = tmp / ".lab-compilers"
    return (
        set(notes.read_text(errors="replace").split())
        if notes.is_file() and not notes.is_symlink()
        else set()
    )


def host_code_only(
    arch: str, products: Products, compilers: set[str], scripts: Iterable[str], *, passed: bool
) -> str | None:
    """Return why a cross build for `arch` says nothing about it, or None if it compiled for it.

    A build may make tools with `$HOSTCC`, and one that failed may not have reached the target's code.
    """
    if arch in products.architectures:
        return None
    triplet = ARCHITECTURES[arch].triplet
    for_target = any(name.startswith((triplet, "clang")) for name in compilers)
    by_name = sorted(filter(_BY_NAME.fullmatch, compilers))
    on_purpose = _made_on_purpose(scripts)
    strays = [
        (name, other)
        for other, names in sorted(products.programs.items())
        for name in names
        if name not in on_purpose
    ]
    fix = "compile with $CC, or set `build_mode: hybrid`; a build of tools takes `arch: host`"
    if passed and strays and (by_name or not compilers):
        return f"the build made `{strays[0][0]}` for {strays[0][1]}, and nothing for {arch}; {fix}"
    if by_name and not for_target:
        return f"the build called `{by_name[0]}` by name, and compiled nothing for {arch}; {fix}"
    return None


def host_program_run(
    arch: str, made: Sequence[Products], command: str, scripts: Iterable[str], *, used_emulator: bool
) -> tuple[str, str] | None:
    """Return the name and architecture of a program that `command` ran in place of one for `arch`."""
    strays = {
        n: other for one in made for other, names in one.programs.items() if other != arch for n in names
    }
    own = {name for one in made for name in one.programs.get(arch, ())}
    named = _words(command) & strays.keys() - own
    if used_emulator:
        # Beside a program for the target, a check may well use a tool that was built with $HOSTCC.
        named -= _made_on_purpose(scripts)
    elif not own:
        named = named or set(strays)
    return (min(named), strays[min(named)]) if named else None


def _made_on_purpose(scripts: Iterable[str]) -> set[str]:
    lines = (line for text in scripts for line in _FOR_THE_HOST.findall(text.replace("\\\n", " ")))
    return _words(" ".join(lines))


def _words(script: str) -> set[str]:
    return set(re.split(r"[\s/;|&()<>\"'`=]+", script))
