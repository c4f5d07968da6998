"""The layers of an image's toolchains: Debian's where its version will do, and else conda-forge's."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from lab.images import host_tools, toolchains
from lab.images.image import Image, ImageRequest
from lab.images.installer import script
from lab.images.layer import Layer
from lab.images.layers import conda_layer
from lab.images.programs import rewrite_programs
from lab.images.toolchains import Family, Toolchain
from lab.targets.architectures import ARCHITECTURES
from lab.targets.platform import Platform

_OFFERED = "/opt/lab/offered"


def toolchain_layers(
    request: ImageRequest, families: Iterable[Family], image: Callable[[], Image]
) -> Iterator[Layer | None]:
    """Yield the layers. `image` gives the image so far, with those that have been yielded."""
    platform = request.platform
    for toolchain in _wanted(request, families, image()):
        family, is_debians = toolchain.family, bool(request.definition.suite) and not toolchain.is_latest
        if is_debians and toolchain.version:
            yield _asking_debian(family, request)
            is_debians = any(map(toolchain.admits, image().names_in(f"{_OFFERED}/{family.name}")))
        if is_debians:
            yield _from_debian(family, request)
        elif layer := conda_layer(request, image(), toolchain.environment(platform.tools, platform.target)):
            # Projects come to need what is newer, so an open version is looked up again each month.
            env = layer.env | ({"MONTH": time.strftime("%Y-%m")} if toolchain.or_later else {})
            yield replace(layer, env=env, arrange=partial(_arrange_condas, layer, family, platform))


def _wanted(request: ImageRequest, families: Iterable[Family], image: Image) -> Iterable[Toolchain]:
    """Return those that are asked for, and a hybrid image's twins of those that Debian's packages brought."""
    installed = (
        one for one in families if request.platform.is_hybrid and one.debians_version(image.packages)
    )
    return {one.family: one for one in (*map(Toolchain, installed), *request.toolchains)}.values()


def _beside_debian(label: str, text: str, family: Family, request: ImageRequest) -> Layer:
    machine = ARCHITECTURES[request.platform.tools]
    env = {
        "SUITE": request.definition.suite or "",
        "FOLDER": family.folders[0],
        "PACKAGE": family.debian_package,
        "DEBIAN_ARCH": machine.debian,
        "TRIPLET": machine.triplet,
        "TARGET_DEBIAN_ARCH": ARCHITECTURES[request.arch].debian,
    }
    text = script("download.sh", "toolchain.sh") + text
    return Layer(label, text, env, written_by_user=False, stands_alone=True)


def _asking_debian(family: Family, request: ImageRequest) -> Layer:
    def arrange(made: Path, root: Path) -> dict[str, str]:
        (folder := root / _OFFERED[1:] / family.name).mkdir(parents=True)
        if version := toolchains.release((made / "version").read_text()):
            (folder / version).touch()
        return {}

    label = f"look up Debian's version of {family.name}"
    return replace(_beside_debian(label, script("toolchain-version.sh"), family, request), arrange=arrange)


def _from_debian(family: Family, request: ImageRequest) -> Layer:
    def arrange(made: Path, root: Path) -> dict[str, str]:
        (folder := root / family.folders[0][1:]).parent.mkdir(parents=True)
        (made / "root").rename(folder)
        shutil.copytree(made / "layer", root, symlinks=True, dirs_exist_ok=True)
        _keep_from_qemu(folder, request.platform)
        listed = (line.split() for line in (made / "versions").read_text().splitlines())
        return {f"{toolchains.LABEL}{family.name}:{name}": version for name, version in listed}

    label = f"install Debian's {family.name} for {request.arch}"
    return replace(_beside_debian(label, family.debian_script.read_text(), family, request), arrange=arrange)


def _arrange_condas(
    layer: Layer, family: Family, platform: Platform, made: Path, root: Path
) -> dict[str, str]:
    assert layer.arrange
    versions = layer.arrange(made, root)
    _keep_from_qemu(root / family.folders[1][1:], platform)
    return versions


def _keep_from_qemu(folder: Path, platform: Platform) -> None:
    """Have the machine's programs in `folder` run natively, whichever CPU a job has."""

    def edit(program: bytes) -> bytes:
        return host_tools.marked(
            host_tools.with_own_loader(program) if platform.has_foreign_root else program
        )

    if platform.tools == platform.build:
        rewrite_programs(folder, edit)
