"""An image as a stack of layers: the distribution, a cross compiler, a scenario's packages, its wheels."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lab.images import conda, host_tools, toolchains
from lab.images.compilers import Compiler
from lab.images.definition import Definition
from lab.images.environments import WHEELS_LABEL, NamedEnvironment
from lab.images.toolchains import Family, Toolchain
from lab.runtimes.tarballs import inside
from lab.system.digests import digest
from lab.targets.architectures import ARCHITECTURES
from lab.targets.platform import Platform

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
CONDA_PYTHON = f"{conda.FOLDER}/target/bin/python3"
PYTHON_VERSION = r"3\.\d+(\.\d+)?"
_MOST_LINKS = 40


@dataclass(frozen=True, kw_only=True)
class ImageRequest:
    """The image that a build or check needs: a definition, and what the scenario adds to it."""

    definition: Definition
    platform: Platform
    compiler: Compiler | None = None
    second_compiler: Compiler | None = None
    """It is installed too, for a build that mixes the two. No plain name leads to it."""
    toolchains: tuple[Toolchain, ...] = ()
    conda: tuple[str, ...] = ()
    conda_python: str | None = None
    """The version that `python:` names."""
    conda_pins: tuple[tuple[str, str], ...] = ()
    """For a replay: conda's packages, named as among an image's versions, each with its version."""
    packages: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    environments: tuple[NamedEnvironment, ...] = ()
    python: bool = False
    """The scenario uses `$PYTHON`."""
    clang: bool = False
    """The scenario names Clang."""
    sanitizers: bool = False
    """The scenario names a sanitizer."""

    @property
    def arch(self) -> str:
        return self.platform.target


@dataclass(frozen=True, kw_only=True)
class Image:
    """A built image: its layers in the cache, and the packages in them."""

    definition: Definition
    platform: Platform
    compiler: Compiler | None = None
    """The one that `compiler:` chose."""
    second_compiler: Compiler | None = None
    conda_python: str | None = None
    """The version that `python:` chose."""
    links_conda: bool = False
    """The scenario asks for the target's libraries from conda-forge."""
    entries: tuple[Path, ...] = ()
    """Its layers' cache entries, topmost first."""
    packages: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    """What a container image sets with ENV."""

    @property
    def arch(self) -> str:
        return self.platform.target

    @property
    def name(self) -> str:
        return self.definition.title

    @cached_property
    def layers(self) -> tuple[Path, ...]:
        return tuple(entry / "root" for entry in self.entries)

    @cached_property
    def path(self) -> tuple[str, ...]:
        """Its folders of programs, in the order of $PATH."""
        own = self.env.get("PATH", PATH).split(":")
        used = [name for name in ("host", "target") if any(conda.is_its(one, name) for one in self.packages)]
        host, target = ([f"{conda.FOLDER}/{name}/bin"] * (name in used) for name in ("host", "target"))
        return (*target, *host, *own) if self.conda_python else (*host, *own, *target)

    @cached_property
    def digest(self) -> str:
        """A digest of the package versions, so that a rebuilt image with newer ones gets no old build."""
        pinned = filter(None, [self.definition.base])
        return digest(self.arch, self.platform.root, sorted(self.packages.items()), *pinned)

    def has(self, path: str, *, follow: bool = False) -> bool:
        """Return whether `path` exists. Without `follow`, any link counts: it may lead to another layer."""
        if (path, follow) not in self._has:
            parent, _, name = path.rpartition("/")
            places = (inside(one, path) if follow else inside(one, parent) / name for one in self.layers)
            self._has[path, follow] = any(map(os.path.lexists, places))
        return self._has[path, follow]

    @cached_property
    def _has(self) -> dict[tuple[str, bool], bool]:
        """Each job asks for the same tools."""
        return {}

    def has_compiler(self, compiler: Compiler) -> bool:
        """Return whether the distribution's own `compiler` is installed, for the architecture under test."""
        cross = compiler.family == "gcc" and self.platform.is_cross
        lead = f"{ARCHITECTURES[self.arch].triplet}-" if cross else ""
        return self.has(f"/usr/bin/{lead}{compiler.drivers['CXX']}{compiler.suffix}")

    def toolchain(self, family: Family) -> str | None:
        """Return the folder that has the `bin` of its toolchain of `family`, if that runs on the machine."""
        is_usable = self.platform.is_native and family.debians_version(self.packages)
        return next(filter(self.has, family.folders), "/usr" if is_usable else None)

    def names_in(self, folder: str) -> set[str]:
        places = (inside(layer, folder) for layer in self.layers)
        return {name for place in places if place.is_dir() for name in os.listdir(place)}

    def real(self, path: str) -> str | None:
        """Return the file that `path` is or links to, in whichever layer, or None if there is none."""
        for _ in range(_MOST_LINKS):
            parent, _, name = path.rpartition("/")
            places = ((layer, inside(layer, parent) / name) for layer in self.layers)
            layer, place = next((one for one in places if os.path.lexists(one[1])), (None, None))
            if layer is None or place is None:
                return None
            path = f"/{place.relative_to(layer)}"
            if not place.is_symlink():
                return path if place.is_file() else None
            path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(place)))
        return None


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
    pythons = {"usr/local": "pip", "opt/lab/python": "pip-target", f"{conda.FOLDER[1:]}/target": "pip-target"}
    for prefix, label in pythons.items():
        for info in root.glob(f"{prefix}/lib/python*/*-packages/*.dist-info"):
            name, _, version = info.stem.rpartition("-")
            versions[f"{label}:{name.lower()}"] = version
    return versions


def pinned_to(request: ImageRequest, image: Image, versions: Mapping[str, str]) -> ImageRequest:
    """Return `request`, asking for `versions` wherever `image` has others."""
    packages, pip, pins = [], [], []
    for name, version in versions.items():
        kind, _, wheel = name.partition(":")
        if kind in ("pip", "pip-target"):
            pip.append(f"{wheel}=={version}{':target' if kind == 'pip-target' else ''}")
        elif conda.is_its(name):
            pins.append((name, version))
        elif kind.startswith((WHEELS_LABEL, toolchains.LABEL)):
            continue
        elif kind != host_tools.LABEL and image.packages.get(name, version) != version:
            packages.append(f"{name}={version}")
    return replace(
        request,
        packages=(*request.packages, *packages),
        pip=tuple(pip) or request.pip,
        conda_pins=tuple(pins),
    )
