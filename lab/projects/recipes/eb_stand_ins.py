"""The rules by which a dependency gets a stand-in, so that no one waits hours for GCC and Python."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from lab.images import conda
from lab.images.environments import NamedEnvironment
from lab.logs.missing import Need
from lab.projects.recipes import stand_ins
from lab.projects.recipes.eb_survey import Node, Package
from lab.projects.recipes.eb_wheels import Offer, offers
from lab.projects.recipes.expansion import Document, valid_name
from lab.results.patterns import series
from lab.sources.conda import conda_versions
from lab.sources.debian_software import Catalogue
from lab.sources.fetch import Fetcher
from lab.sources.versions import nearest, numbers
from lab.targets.architectures import ARCHITECTURES

PYTHON = "Python"
_DEBIAN_NAMES = {"perl": ("lib{}-perl",), "r": ("r-cran-{}", "r-bioc-{}")}


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What stands in for one module on one architecture."""

    packages: tuple[str, ...] = ()
    """From Debian."""
    conda: tuple[str, str] | None = None
    """The name and the version of a package from conda-forge."""
    offers: tuple[Offer, ...] = ()
    environment: NamedEnvironment | None = None
    """It holds the last two."""
    version: str = ""
    """That of Debian's first package, where the rule looked it up."""
    links: dict[str, str] = field(default_factory=dict)
    commands: dict[str, list[str]] = field(default_factory=dict)
    promises: tuple[tuple[str, ...], ...] = ()
    """The files that it must have to be whole."""
    left_out: tuple[str, ...] = ()
    """The packages of Perl or R that Debian lacks."""
    is_by_name: bool = False
    """Whether it was found among all software, and not in the table or a language's own index."""

    def description(self) -> Document:
        """Return what `scripts/eb_modules.py` reads."""
        environment = self.environment
        return {
            "packages": self.packages,
            "conda": self.conda and self.conda[0],
            "folder": environment and environment.folder,
            "from_pypi": {one.name: one.wanted for one in self.offers},
            "links": self.links,
            "commands": self.commands,
            "promises": self.promises,
            "left_out": self.left_out,
        }


@dataclass(frozen=True)
class Rules:
    """Chooses stand-ins for one architecture."""

    fetcher: Fetcher
    suite: str
    arch: str
    machine: str
    """The build machine's architecture."""
    arches: Sequence[str]
    """All that are under test. They get the same stand-in, or they would be different experiments."""

    def choose(self, node: Node, python: str | None, *, sdists: bool, tabled_only: bool) -> Choice | None:
        """Return the stand-in for `node`, whose Python has the version `python`.

        With `sdists`, a package that has no wheel may be built, which runs its code with the network on.
        """
        row = stand_ins.row(node.name, node.version, self.suite, uses_mpi=node.uses_mpi)
        if row and not (row.conda or row.pypi):
            return Choice(packages=row.packages, links=row.links, commands=row.commands)
        if not row and (
            tabled_only or node.name in stand_ins.table() or node.origin == "nowhere" or node.problem
        ):
            return None
        if row and row.conda:
            software = self._from_conda(node, row.conda, is_tool=row.is_tool)
            python = minor(software.conda[1]) if software and software.conda and node.name == PYTHON else None
            return software and self._with_packages(software, node, python, sdists)
        if row:
            named = tuple(
                Package(language="python", names=(name,), version=node.version) for name in row.pypi
            )
            node = node.model_copy(update={"packages": named, "is_package": True})
        choice = self._with_packages(Choice(), node, python, sdists)
        has_packages = bool(choice.environment or choice.packages)
        if node.is_package and has_packages:
            return choice
        if node.is_package and any(one.language == "python" for one in node.packages):
            return None  # Debian's would be for another Python.
        if software := self._by_name(node):
            return self._with_packages(software, node, python, sdists)
        return None

    def _by_name(self, node: Node) -> Choice | None:
        found = self.debian.find(node.name, node.version, node.sites, list(_needs(node.promises)))
        debian = Choice(packages=found.packages, version=found.version) if found else None
        if found and numbers(found.version)[:1] == numbers(node.version)[:1]:
            choice = debian
        else:
            other = self._from_conda(node, node.name.lower())
            version = other.conda[1] if other and other.conda else ""
            # conda-forge's index has only names, so the version must show that it is the same software.
            depth = 1 if found else 2
            is_same = numbers(version)[:depth] == numbers(node.version)[:depth]
            choice = other if other and is_same else debian
        return choice and replace(choice, promises=node.promises, is_by_name=True)

    def _from_conda(self, node: Node, name: str, *, is_tool: bool = False) -> Choice | None:
        arches = [self.machine] if is_tool else self.arches
        versions = {
            arch: conda_versions(conda.platform(arch), self.fetcher.inputs).get(name, []) for arch in arches
        }
        if not (version := nearest(node.version, versions.get(self.arch) or versions.get(self.machine, []))):
            return None
        if not all(versions.values()) and node.name != PYTHON:
            return None
        wanted = (f"{name}=={version}",)
        environment = NamedEnvironment(
            name=valid_name(node.module), arch=self.arch, conda=wanted, is_tool=is_tool
        )
        return Choice(conda=(name, version), environment=environment)

    def _with_packages(self, choice: Choice, node: Node, python: str | None, sdists: bool) -> Choice:
        """Add the Python, Perl and R packages of `node`, unless the one that it is for can't be had."""
        found = {one.names[0]: self._in_debian(one) for one in node.packages if one.language != "python"}
        choice = replace(
            choice,
            packages=(*choice.packages, *dict.fromkeys(filter(None, found.values()))),
            left_out=tuple(name for name, package in found.items() if not package),
        )
        wanted = [one for one in node.packages if one.language == "python"]
        if not python or not (wanted or node.name == PYTHON):
            return choice
        offered = offers(wanted, python, self.arch, self.fetcher.inputs)
        offered = [one if sdists else replace(one, has_sdist=False) for one in offered]
        if not choice.conda and not _has_enough(node, offered):
            return choice
        environment = NamedEnvironment(
            **(
                choice.environment.model_dump()
                if choice.environment
                else {"name": valid_name(node.module), "arch": self.arch}
            )
            | {"python": python, **_requirements(offered)}
            | ({"pip": ("pip", "setuptools", "wheel")} if node.name == PYTHON and not wanted else {})
        )
        return replace(choice, offers=tuple(offered), environment=environment)

    def _in_debian(self, package: Package) -> str | None:
        names = (
            form.format(package.names[0].lower().replace("::", "-"))
            for form in _DEBIAN_NAMES[package.language]
        )
        return next(filter(self.debian.version_of, names), None)

    @cached_property
    def debian(self) -> Catalogue:
        return Catalogue(self.fetcher, self.suite, ARCHITECTURES[self.arch].debian)

    def summary(self, choice: Choice) -> str:
        """Return `choice` in a few words, with its versions."""
        parts = []
        if choice.conda:
            parts.append(f"{' '.join(choice.conda)} from conda-forge")
        if choice.packages:
            first, *others = choice.packages
            version = choice.version or self.debian.version_of(first) or ""
            parts.append(f"{series([f'{first} {version}'.strip(), *others], most=3)} from Debian")
        if had := [one for one in choice.offers if one.wheel or one.has_sdist]:
            names = (f"{one.name} {one.wanted if one.has_sdist else one.wheel}" for one in had)
            parts.append(f"{series(names, most=3)} from PyPI")
        if lacking := [*choice.left_out, *(one.name for one in choice.offers if one not in had)]:
            parts.append(f"without {series(lacking, most=3)}")
        return "; ".join(parts) or "nothing more"


def minor(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))


def _has_enough(node: Node, offered: Sequence[Offer]) -> bool:
    """Return whether PyPI has the package that `node` is named for, or else most of a bundle's."""
    own = [
        one
        for one in offered
        if re.sub(r"\W|_", "", one.name.lower()) == re.sub(r"\W|_", "", node.name.lower())
    ]
    judged = own or offered
    return 2 * sum(bool(one.wheel or one.has_sdist) for one in judged) > len(judged)


def _requirements(offered: Sequence[Offer]) -> Document:
    # A later extension replaces an earlier one of its name.
    last = {one.name.lower().replace("_", "-"): one for one in offered}.values()
    wheels, sdists = [], []
    for one in last:
        wheel = one.wheel and f"{one.name}=={one.wheel}"
        if one.has_sdist and not one.is_exact:
            sdists.append((f"{one.name}=={one.wanted}", wheel))
        elif wheel:
            wheels.append(wheel)
    return {"wheels": wheels, "sdists": sdists}


def _needs(promises: Sequence[Sequence[str]]) -> Iterator[Need]:
    """Yield the programs, libraries and headers among an easyconfig's `sanity_check_paths`."""
    for path in (alternatives[0] for alternatives in promises[:40] if alternatives):
        if found := re.fullmatch(r"bin/([^/%]+)", path):
            yield Need("program", found[1])
        elif found := re.fullmatch(r"lib(?:64)?/lib([^/%]+)\.(?:so|a)", path):
            yield Need("library", found[1])
        elif found := re.fullmatch(r"include/([^%]+\.h\w*)", path):
            yield Need("header", found[1])
