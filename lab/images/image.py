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
    """The image that a build or check needs: a definition, and what the scenario adds to it."""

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
    """A built image: its layers in the cache, and the packages in them."""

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
        """A digest of the package versions, so that a rebuilt image with newer ones gets no old build."""
        pinned = filter(None, [self.definition.base])
        return digest(self.arch, self.own_arch, sorted(self.packages.items()), *pinned)

    def has(self, path: str, *, follow: bool = False) -> bool:
        """Return whether `path` exists. Without `follow`, any link counts: it may lead to another layer."""
        parent, _, name = path.rpartition("/")
        places = (inside(layer, path) if follow else inside(layer, parent) / name for layer in self.layers)
        return any(map(os.path.lexists, places))


def read_packages(root: Path) -> dict[str, str]:
    """Return the versions in one layer: dpkg's or rpm's whole database, and the layer's own wheels."""
    from debian.deb822 import Deb822  # It takes a while to import, and only a new layer is read.

    versions = {}
    if (status := inside(root, "var/lib/dpkg/status")).is_file():
        for fields in Deb822.iter_paragraphs(status.read_text(errors="replace"), use_apt_pkg=False):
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
    """Return `request`, asking for `versions` wherever `image` has others."""
    packages, pip = [], []
    for name, version in versions.items():
        kind, _, wheel = name.partition(":")
        if kind in ("pip", "pip-target"):
            pip.append(f"{wheel}=={version}{':target' if kind == 'pip-target' else ''}")
        elif image.packages.get(name, version) != version:
            packages.append(f"{name}={version}")
    return replace(request, packages=(*request.packages, *packages), pip=tuple(pip) or request.pip)
