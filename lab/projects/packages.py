"""The Debian packages for what a build system looked for."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from lab.errors import LabError
from lab.images.definition import TOOLS_IMAGE, load_definition
from lab.logs.missing import Need
from lab.projects.kind import Services
from lab.sources.contents import Contents
from lab.sources.debian import BinaryPackages
from lab.targets.architectures import ARCHITECTURES

_ARCHES = ("x86_64", "aarch64")
# What these would add are checks of style, documents, runs under another tool, or tests of other hardware.
_NOT_FOR_TESTS = re.compile(
    r"(?i).*(?:doxy|sphinx|latex|clang|lint|cppcheck|spell|style|format|valgrind|[gl]cov|genhtml|ccache|qemu|wine"
    r"|cuda|hip|opencl|vulkan|mpi|java|docbook|asciidoc|pandoc|help2man|xslt|gdb|iwyu|include-what|rpm).*|dot|git"
)


@dataclass(frozen=True)
class Packages:
    """Finds packages for one architecture. Without Debian's indexes, it finds none."""

    services: Services
    arch: str
    own_names: frozenset[str]
    """The project's own name and files, in lower case. Debian's copy of those must not stand in for them."""
    errors: list[LabError] = field(default_factory=list)
    """Why it could not read the indexes."""

    @contextmanager
    def _if_reachable(self) -> Iterator[None]:
        try:
            yield
        except LabError as error:
            self.errors.append(error)

    def required(self, needs: Iterable[Need]) -> dict[str, str]:
        """Return the package for each of `needs` that Debian has, with what it is for."""
        found: dict[str, str] = {}
        with self._if_reachable():
            for need in needs:
                name = need.name.lower().rpartition("/")[2]
                if self.own_names.isdisjoint((name, f"lib{name}")):
                    for package in self._contents.packages_with(need)[:1]:
                        found.setdefault(package, f"the {need.what} {need.name}")
        return found

    def optional(self, needs: Iterable[Need]) -> dict[str, str]:
        """Like `required`, without what is too large to try, or brings no tests of the software."""
        found = self.required(need for need in needs if not _NOT_FOR_TESTS.fullmatch(need.name))
        with self._if_reachable():
            have = (
                {name.partition(":")[0] for name in self.services.images.tools().packages} if found else set()
            )
            return {
                name: why for name, why in found.items() if self._binaries(self.arch).is_small(name, have)
            }
        return {}

    def as_listed(self, package: str) -> str:
        """Return `package` as a scenario lists it, with its architecture if the others lack it."""
        with self._if_reachable():
            if not all(package in self._binaries(arch) for arch in _ARCHES):
                return f"{package} [{self.arch}]"
        return package

    @cached_property
    def _suite(self) -> str:
        return load_definition(TOOLS_IMAGE).suite or ""

    @cached_property
    def _contents(self) -> Contents:
        return Contents(self.services.online, self._suite, ARCHITECTURES[self.arch].debian)

    def _binaries(self, arch: str) -> BinaryPackages:
        return BinaryPackages.of(self._suite, ARCHITECTURES[arch].debian, self.services.online.inputs)
