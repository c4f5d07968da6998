"""Tell a failure for want of a package from a fault of the software."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lab.errors import LabError
from lab.execute.context import RunContext
from lab.images.image import Image
from lab.logs.missing import Need, needs_in, too_old, wants_history, wants_network
from lab.scenario.model import Scenario
from lab.sources.contents import Contents
from lab.sources.fetch import Fetcher
from lab.sources.inputs import Inputs
from lab.spec.model import SideSpec
from lab.system.files import walk
from lab.system.text import decode
from lab.targets.architectures import ARCHITECTURES

_MOST_NEEDS = 8


def missing_package(context: RunContext, scenario: Scenario, image: Image, excerpt: str) -> str | None:
    """Return what to install or fetch, if `excerpt` shows that the software lacked something of others'."""
    if wanted := too_old(excerpt):
        return f"the project needs another version ({wanted}); set `image`, `conda` or `python`"
    for folder in context.memo.get("empty submodules", partial(_empty_submodules, context)):
        if re.search(rf"(?<![\w-]){re.escape(folder)}(?![\w.-])", excerpt):
            return f"the submodule {folder} is not checked out; run `git submodule update --init --recursive`"
    with suppress(LabError):  # Without Debian's list, nothing shows that the failure is not the software's.
        found = list(_missing(context, scenario, image, excerpt))
        if found:
            return "; ".join(dict.fromkeys(found))
    return None


def missing_network(scenario: Scenario, excerpt: str) -> str | None:
    if scenario.network or not wants_network(excerpt):
        return None
    return "the build downloads something, and has no network; install that, or give its step `fetch: true`"


def missing_history(side: SideSpec, excerpt: str, status: int) -> str | None:
    if not any(source.commit for source in side.sources.values()) or not wants_history(excerpt, status):
        return None
    return "the build reads git's history, which the lab does not copy; give it its version in a scenario"


def _missing(context: RunContext, scenario: Scenario, image: Image, excerpt: str) -> Iterator[str]:
    needs = needs_in(excerpt)[:_MOST_NEEDS]
    if not needs or not (suite := image.definition.suite):
        return
    arch, fetcher = ARCHITECTURES[image.arch].debian, Fetcher(Inputs(context.cache), context.progress)
    contents = context.memo.get(("contents", suite, arch), partial(Contents, fetcher, suite, arch))
    own = context.memo.get("own names", partial(_own_names, context))
    installed = {name.partition(":")[0] for name in image.packages if name.endswith((f":{arch}", ":all"))}
    for need in needs:
        if _is_own(need, own) or not (packages := contents.packages_with(need)):
            continue
        # Some package or other has a "simd.h" or a "common.h", which is not the one that was meant.
        if need.what == "header" and f'"{need.name}"' in excerpt and not _is_named_for(need, packages[0]):
            continue
        lacks, target = f"the image lacks the {need.what} `{need.name}`", ""
        if scenario.build_mode == "cross" and need.what not in ("program", "macro", "Python module"):
            target = ":target"
        if need.what == "Python module" and any(name.startswith("pip-target:") for name in image.packages):
            wheel = contents.distribution_of(packages[0]) or need.name
            wheel += ":target" if scenario.build_mode == "cross" else ""
            yield f"{lacks}; add `--pip {wheel}`, or list it under `pip`"
        elif installed.isdisjoint(packages):
            yield f"{lacks}; add `--package {packages[0]}{target}`, or list it under `packages`"


def _is_named_for(header: Need, package: str) -> bool:
    return re.split(r"[/._-]", header.name.lower())[0] in package


def _layers(context: RunContext) -> set[Path]:
    return {layer for side in context.spec.sides for layer in context.source_layers(side, side.sources)}


def _empty_submodules(context: RunContext) -> list[str]:
    """Return the submodules that no side has any file of."""
    filled: dict[str, bool] = {}
    for file in (file for layer in _layers(context) for file in layer.glob("*/.gitmodules")):
        text = "" if file.is_symlink() else decode(file.read_bytes(), "replace")
        for path in re.findall(r"(?m)^\s*path\s*=\s*(\w.*?)\s*$", text):
            filled[path] = filled.get(path, False) or any((file.parent / path).glob("*"))
    return [path for path, has_files in filled.items() if not has_files]


def _own_names(context: RunContext) -> set[str]:
    """Return the names in the sources of both sides, so that a file that the change removes is among them."""
    paths = (Path(entry.path.lower()) for layer in _layers(context) for entry in walk(layer))
    # Wrappers such as FindZLIB.cmake and zlib.wrap are named for what the project does not have.
    names = {path.name for path in paths if path.suffix not in (".cmake", ".wrap", ".m4")}
    return names | {context.spec.scenario.name.lower()}


def _is_own(need: Need, own: set[str]) -> bool:
    """Return whether the project should provide `need` itself, though Debian may have a copy of it too."""
    name = need.name.lower().rpartition("/")[2]
    if need.what == "header":
        return not own.isdisjoint(name + ending for ending in ("", ".in", ".cmakein"))
    if need.what in ("pkg-config module", "CMake package", "macro"):
        return f"{name}.pc.in" in own
    endings = ("", ".c", ".cc", ".cpp", ".py", ".pyx", ".pyi", ".sh", ".in", ".pc.in")
    return not own.isdisjoint(start + name + ending for start in ("", "lib") for ending in endings)
