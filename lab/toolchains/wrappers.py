"""The scripts between a compiler's name and the compiler.

A name leads to `compiler.sh`, which adds `$LAB_COMPILER_FLAGS`, resolves `-march=native`, and then starts
`$LAB_COMPILER_LAUNCHER` or ccache on the plain compiler in /lab/drivers.
"""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lab.images.image import Image
from lab.targets.architectures import ARCHITECTURES
from lab.toolchains import drivers
from lab.toolchains.drivers import Driver
from lab.toolchains.templates import filled, template

FOLDER = "/lab/compilers"
UNKNOWN_NATIVE = "the lab can't tell what `native` means to this compiler on the target; name a CPU instead"
# With -p, bash does not read $BASH_ENV, which module systems set.
_BASH = "#!/bin/bash -p\n"
_by_image: dict[object, dict[str, str]] = {}


def files(image: Image, folders: tuple[str, ...], env: Mapping[str, str], cpu: str | None) -> dict[str, str]:
    """Return the wrappers for the compilers in `folders`. `cpu` is QEMU's for an emulated target."""
    if (
        key := (image.layers, image.platform, image.compiler, image.second_compiler, folders)
    ) not in _by_image:
        _by_image[key] = _for_each_name(image, folders)
    ccache = next((f"{folder}/ccache" for folder in folders if image.has(f"{folder}/ccache")), "")
    values = {
        "FLAGS": shlex.quote(env.get("LAB_COMPILER_FLAGS", "")),
        "CPUFLAGS": shlex.quote(env.get("LAB_CPU_FLAGS", "")),
        "LAUNCHER": shlex.quote(env.get("LAB_COMPILER_LAUNCHER", "")),
        "CCACHE": ccache,
        "CPU": shlex.quote(cpu or ""),
        "ARCH": image.arch,
        "TRIPLET": ARCHITECTURES[image.arch].triplet,
    }
    shared = {f"/lab/{name}": filled(name, values) for name in ("compiler.sh", "native.sh")}
    shared |= {"/lab/bin/ccache": filled("ccache.sh", values)} if ccache else {}
    return _by_image[key] | shared


def native_use(tmp: Path) -> set[str]:
    """Return what `native.sh` noted in a build's `/tmp`: `used`, and `unknown` if it got no answer."""
    return {name for name in ("used", "unknown") if (tmp / ".lab-native" / name).exists()}


class Compile(NamedTuple):
    """The name of a source, what it was compiled to, and the `-m` options of that."""

    source: str
    output: str
    flags: str


def compiles(tmp: Path) -> tuple[Compile, ...]:
    """Return what `compiler.sh` noted in a job's `/tmp`."""
    file = tmp / ".lab-compiles"
    lines = file.read_text(errors="replace").splitlines() if file.is_file() and not file.is_symlink() else ()
    return tuple(Compile(*line.split("\t")) for line in sorted(set(lines)) if line.count("\t") == 2)


def _for_each_name(image: Image, folders: tuple[str, ...]) -> dict[str, str]:
    installed = drivers.installed(image, folders)
    made = {"/lab/linking.sh": template("linking.sh")}
    # A file that is covered can't be started, so only links are. Builds that reset PATH come by those.
    covered = {
        driver.path
        for driver in installed.values()
        if driver.path == f"/usr/bin/{driver.name}" != driver.real
        and re.match(r"/usr/(bin/|lib/llvm-)", driver.real)
        and not (driver.family == "clang" and image.platform.is_cross)
    }
    for name, driver in drivers.meanings(image, installed).items():
        settings = f"driver=/lab/drivers/{driver.name} family={driver.family if driver.for_target else ''}"
        wrapper = f"{_BASH}{settings} own_driver={shlex.quote(driver.own_driver)}\nsource /lab/compiler.sh\n"
        made |= dict.fromkeys({f"{FOLDER}/{name}"} | {f"/usr/bin/{name}"} & covered, wrapper)
    made |= {f"/lab/drivers/{driver.name}": _plain(driver, image) for driver in installed.values()}
    return dict(sorted(made.items()))


def _plain(driver: Driver, image: Image) -> str:
    lines = [f'exec -a {shlex.join([driver.path, driver.real, *driver.options])} "$@"']
    if driver.link_options or image.platform.has_foreign_twins:
        lines[:0] = [f"link_options=({shlex.join(driver.link_options)})", "source /lab/linking.sh"]
    return _BASH + "\n".join(lines) + "\n"
