"""Stand in for an easyconfig's Python packages with PyPI's, at the versions that it names."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lab.projects.recipes.eb_survey import Package
from lab.sources.inputs import Inputs
from lab.sources.versions import nearest

_NAME = re.compile(r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", re.ASCII)


@dataclass(frozen=True)
class Offer:
    """What PyPI has for one package."""

    name: str
    wanted: str
    wheel: str | None = None
    """The nearest version that has a wheel."""
    has_sdist: bool = False
    """Of the wanted version."""

    @property
    def is_exact(self) -> bool:
        return self.wheel == self.wanted


def offers(packages: Sequence[Package], python: str, arch: str, inputs: Inputs) -> list[Offer]:
    from packaging.version import InvalidVersion, Version  # These are slow to load.

    from lab.sources.pypi import releases

    def offer(package: Package) -> Offer:
        try:
            wanted = str(Version(package.version))
        except InvalidVersion:
            return Offer(package.names[0], package.version)
        for name in filter(_NAME.fullmatch, package.names):
            found = releases(name, python, arch, inputs)
            # Without that very version, it may be a stranger's project of the same name.
            if same := next((one for one in found.all if Version(one) == Version(wanted)), None):
                wheels = (one for one in found.wheels if one == same or not Version(one).is_prerelease)
                return Offer(name, same, nearest(same, wheels), same in found.sdists)
        return Offer(package.names[0], wanted)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(offer, packages))
