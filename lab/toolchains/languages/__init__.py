"""The languages. To add one, write its file and list it here."""

import re
from collections.abc import Iterable

from lab.images.host_tools import Twins
from lab.images.toolchains import Toolchain
from lab.toolchains.languages.c import C
from lab.toolchains.languages.go import Go
from lab.toolchains.languages.perl import Perl
from lab.toolchains.languages.python import Python
from lab.toolchains.languages.rust import Rust
from lab.toolchains.languages.shell import Shell

LANGUAGES = (Shell(), C(), Python(), Perl(), Rust(), Go())
TWINS = Twins(
    packages=tuple(name for one in LANGUAGES for name in one.twins.packages),
    cross_packages=tuple(name for one in LANGUAGES for name in one.twins.cross_packages),
    scripts={name: scripts for one in LANGUAGES for name, scripts in one.twins.scripts.items()},
)
SUFFIXES = tuple(suffix for one in LANGUAGES for suffix in one.suffixes)
FAMILIES = tuple(one.family for one in LANGUAGES if one.family)
TOOLCHAIN = rf"({'|'.join(one.name for one in FAMILIES)})(?:-(\d+(?:\.\d+){{0,2}})(\+)?|-(latest))?"


def chosen_toolchains(names: Iterable[str], compiler: str | None) -> tuple[Toolchain, ...]:
    """Return one toolchain of each family. A cell's `compiler` wins over the scenario's `toolchains`."""
    named = filter(None, map(toolchain_named, (*names, compiler or "")))
    return tuple({one.family: one for one in named}.values())


def toolchain_named(name: str) -> Toolchain | None:
    found = re.fullmatch(TOOLCHAIN, name)
    family = found and next(one for one in FAMILIES if one.name == found[1])
    return Toolchain(family, found[2] or "", bool(found[3] or found[4])) if found and family else None
