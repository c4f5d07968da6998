"""The toolchains of languages other than C. Each lies whole in one folder, and runs on the machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab.images import conda

FOLDER = "/opt/lab/toolchains"
"""Holds Debian's, each in the folder of its family."""
LABEL = "toolchain-"
"""What the names of their Debian packages start with, among an image's versions."""


@dataclass(frozen=True)
class Family:
    """Where a language's toolchain comes from. `toolchains/languages` defines each."""

    name: str
    debian_package: str
    """The one that has the version of the distribution's own toolchain."""
    debian_script: Path
    """Unpacks that toolchain. `scripts/toolchain.sh` says what it can use."""
    conda_package: str
    conda_target_package: str = ""
    """The library for another architecture, whose name replaces `{}`."""

    @property
    def conda_name(self) -> str:
        return LABEL + self.name

    @property
    def folders(self) -> tuple[str, ...]:
        return f"{FOLDER}/{self.name}", f"{conda.FOLDER}/{self.conda_name}"

    def debians_version(self, packages: Mapping[str, str]) -> str | None:
        """Return the release of Debian's toolchain, if that is among an image's `packages`."""
        own = (version for name, version in packages.items() if name.partition(":")[0] == self.debian_package)
        return next(map(release, own), None)


@dataclass(frozen=True)
class Toolchain:
    """A toolchain as a scenario names it: `rust`, `rust-1.85`, `rust-1.85+` or `rust-latest`."""

    family: Family
    version: str = ""
    or_later: bool = False

    @property
    def is_latest(self) -> bool:
        return self.or_later and not self.version

    def __str__(self) -> str:
        if self.is_latest:
            return f"{self.family.name}-latest"
        return self.family.name + (f"-{self.version}" if self.version else "") + "+" * self.or_later

    def admits(self, version: str) -> bool:
        wanted, offered = numbers(self.version), numbers(version)
        return offered >= wanted if self.or_later else offered[: len(wanted)] == wanted

    def environment(self, machine: str, target: str) -> conda.Environment:
        """Return it as conda-forge has it, to run on `machine` and compile for `target`."""
        family = self.family
        version = ">" * self.or_later + f"={self.version}" if self.version else ""
        # An open version must be one for the usual architectures, or it would pass for their effect.
        usual = ("x86_64", "aarch64") if self.or_later or not self.version else ()
        others = sorted({target, *usual} - {machine}) if family.conda_target_package else ()
        names = [
            name + version
            for name in (family.conda_package, *map(family.conda_target_package.format, others))
        ]
        return conda.Environment(family.conda_name, machine, tuple(names), is_toolchain=True)


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in release(version).split(".") if number)


def release(version: str) -> str:
    """Return the numbers that a version starts with, without Debian's epoch."""
    return re.findall(r"^(?:\d+:)?([\d.]*)", version)[0].rstrip(".")  # type: ignore[no-any-return]
