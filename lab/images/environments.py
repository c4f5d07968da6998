"""Environments that an image holds side by side, each in its own folder and on no search path."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from lab.config.fields import Many, Name, Strict, matching
from lab.images.conda import FOLDER, Environment

WHEELS_LABEL = "wheel-"
"""What the names of their Python packages start with, among an image's versions."""

_Requirement = Annotated[str, Field(pattern=r"^[A-Za-z0-9][^\n@]*$")]


class NamedEnvironment(Strict):
    """Packages from conda-forge and PyPI in one folder, for one architecture."""

    name: Name
    arch: str
    conda: Many[_Requirement] = ()
    is_tool: bool = False
    """Whether `conda` is for the build machine, which runs it natively."""
    python: Annotated[str, matching(r"3\.\d+", "is not a version of Python 3; write it like 3.11")] = "3.13"
    """The version that the packages from PyPI are for."""
    wheels: Many[_Requirement] = ()
    """Installed without what they require."""
    sdists: tuple[tuple[_Requirement, _Requirement | None], ...] = ()
    """Likewise, but built first. Each comes with the wheel to take if it does not build."""
    pip: Many[_Requirement] = ()
    """Wheels that are installed with what they require. One that can't be had is left out."""

    @property
    def folder(self) -> str:
        return f"{FOLDER}/{self.name}"

    def conda_part(self, machine: str) -> Environment:
        return Environment(self.name, machine if self.is_tool else self.arch, self.conda)

    def arrange(self, made: Path, root: Path) -> dict[str, str]:
        """Move the packages from PyPI from `made` into the layer `root`, and return their versions."""
        folder = root / self.folder[1:]
        folder.parent.mkdir(parents=True)
        (made / "environment").rename(folder)
        found = (info.stem.rpartition("-") for info in folder.glob("lib/python*/site-packages/*.dist-info"))
        return {f"{WHEELS_LABEL}{self.name}:{name.lower()}": version for name, _, version in found}
