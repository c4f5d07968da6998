"""An image as a stack of layers: the distribution, a cross compiler, a scenario's packages, its wheels."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lab.images.definition import Definition
from lab.runtimes.tarballs import inside
from lab.system.digests import digest


@dataclass(frozen=True, kw_only=True)
class ImageRequest:
    definition: Definition
    arch: str
    """The architecture under test."""
    emulated: bool = False
    """The whole image is of that architecture, compilers included."""
    packages: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    python: bool = False
    """The scenario uses `$PYTHON`."""
    clang: bool = False
    """The scenario names Clang."""
    sanitizers: bool = False
    """The scenario names a sanitizer."""


@dataclass(frozen=True, kw_only=True)
class Image:
    definition: Definition
    arch: str
    """The architecture under test."""
    own_arch: str
    """The architecture of its shell and compilers."""
    entries: tuple[Path, ...] = ()
    """Its layers' cache entries, topmost first."""
    packages: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    """What a container image sets with ENV."""

    @property
    def name(self) -> str:
        return self.definition.title

    @cached_property
    def layers(self) -> tuple[Path, ...]:
        return tuple(entry / "root" for entry in self.entries)

    @cached_property
    def digest(self) -> str:
        """Changes when a rebuilt image has newer packages, so no old build is served for it."""
        pinned = filter(None, [self.definition.base])
        return digest(self.arch, self.own_arch, sorted(self.packages.items()), *pinned)

    def has(self, path: str, *, follow: bool = False) -> bool:
        """Without `follow`, a link counts wherever it leads, since that may be in another layer."""
        parent, _, name = path.rpartition("/")
        places = (inside(layer, path) if follow else inside(layer, parent) / name for layer in self.layers)
        return any(map(os.path.lexists, places))


def read_packages(root: Path) -> dict[str, str]:
    """The versions that one layer knows of: dpkg's or rpm's whole database, and the wheels in this layer."""
    versions = {}
    if (status := inside(root, "var/lib/dpkg/status")).is_file():
        for paragraph in status.read_text(errors="replace").split("\n\n"):
            fields = dict(
                line.split(": ", 1) for line in paragraph.splitlines() if ": " in line and line[0] != " "
            )
            if fields.get("Status") == "install ok installed":
                versions[f"{fields['Package']}:{fields['Architecture']}"] = fields["Version"]
    if (listed := inside(root, "var/lib/lab/rpm-versions")).is_file():
        versions |= dict(line.partition(" ")[::2] for line in listed.read_text(errors="replace").splitlines())
    for label, pattern in (("pip", "usr/local/lib/python*"), ("pip-target", "opt/lab/python/lib/python*")):
        for info in root.glob(f"{pattern}/*-packages/*.dist-info"):
            name, _, version = info.stem.rpartition("-")
            versions[f"{label}:{name.lower()}"] = version
    return versions


def pinned_to(request: ImageRequest, image: Image, versions: Mapping[str, str]) -> ImageRequest:
    """`request`, asking for these versions wherever `image` has others."""
    packages, pip = [], []
    for name, version in versions.items():
        kind, _, wheel = name.partition(":")
        if kind in ("pip", "pip-target"):
            pip.append(f"{wheel}=={version}{':target' if kind == 'pip-target' else ''}")
        elif image.packages.get(name, version) != version:
            packages.append(f"{name}={version}")
    return replace(request, packages=(*request.packages, *packages), pip=tuple(pip) or request.pip)
