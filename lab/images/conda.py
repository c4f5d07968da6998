"""Environments from conda-forge in an image: the machine's programs, the target's libraries, compilers."""

import json
import os
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.images.host_tools import with_own_loader
from lab.images.programs import rewrite_programs

FOLDER = "/opt/lab/conda"
"""Holds the environments `host` and `target`, and one for a compiler that Debian lacks."""
INSTALLER = "py-rattler==0.25.0"
_LABEL = "conda-"


def platform(arch: str) -> str:
    return "linux-64" if arch == "x86_64" else f"linux-{arch}"


@dataclass(frozen=True)
class Environment:
    """One environment to make. Its `optional` packages are left out if they can't be had."""

    name: str
    arch: str
    packages: tuple[str, ...]
    optional: tuple[str, ...] = ()
    is_toolchain: bool = False
    """Its packages must all have one version, and it needs no manuals."""

    def description(self, pins: Mapping[str, str], glibc: str) -> str:
        """Return what `conda-install.py` reads. `pins` are a recorded image's versions."""
        lead = f"{_LABEL}{self.name}:"
        exact = [f"{name[len(lead) :]}={version}" for name, version in pins.items() if name.startswith(lead)]
        return json.dumps(
            {
                "prefix": f"{FOLDER}/{self.name}",
                "platform": platform(self.arch),
                "glibc": glibc,
                "packages": [*self.packages, *exact],
                "pins": bool(exact),
                "optional": self.optional,
                "is_toolchain": self.is_toolchain,
            }
        )

    def arrange(self, made: Path, root: Path, *, host_loader: bool) -> dict[str, str]:
        """Move the environment from `made` into the layer `root`, and return its packages' versions."""
        prefix = root / FOLDER[1:] / self.name
        prefix.parent.mkdir(parents=True)
        (made / self.name).rename(prefix)
        if host_loader:
            rewrite_programs(prefix, with_own_loader)
        _validate_bytecode(prefix)
        records = (record.stem.rsplit("-", 2) for record in prefix.glob("conda-meta/*.json"))
        return {f"{_LABEL}{self.name}:{name}": f"{version}={build}" for name, version, build in records}


def _validate_bytecode(prefix: Path) -> None:
    """Give each module the time that its bytecode expects.

    Packing may round a time up. Python then compiles its library at each start, for seconds under QEMU.
    """
    for file in prefix.glob("lib/python*/**/__pycache__/*.pyc"):
        source = file.parent.with_name(f"{file.name.partition('.')[0]}.py")
        with suppress(OSError, struct.error), file.open("rb") as bytecode:
            by_hash, time, size = struct.unpack("<4xIII", bytecode.read(16))
            if (
                not by_hash
                and size == (status := source.lstat()).st_size
                and abs(status.st_mtime - time) <= 1
            ):
                os.utime(source, (time, time), follow_symlinks=False)


def is_its(package: str, environment: str = "") -> bool:
    """Return whether `package`, a name among an image's versions, is in `environment`, or else in any."""
    return bool(re.fullmatch(rf"{_LABEL}{environment or '[^:]+'}:.*", package))


def version_of(program: str, packages: Mapping[str, str]) -> str:
    """Return the version of a conda package for the build machine among an image's, or an empty text."""
    return packages.get(f"{_LABEL}host:{program}", "")
