"""Make a module proxy of what a project needs. The file `env` has Go's settings for using it."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .commands import answer_of, run, text_of
from .fetching import TREE, Debian, Request, begin, finish, is_in_reach, keep, required

_MODULES = Path("/tmp/modules")
_GOPATH = "usr/share/gocode/src"
_HOSTS = {"golang.org": "golang", "gopkg.in": "gopkg"}


class Module(NamedTuple):
    """One of Debian's."""

    title: str
    folder: Path
    is_as_new: bool
    """A requirement names the oldest version that will do."""


def write_settings(**settings: str) -> None:
    # A project's go.sum is checked all the same.
    settings = {
        "GOPROXY": "off",
        "GOSUMDB": "off",
        "GOMODCACHE": "/build/.go-modules",
        "GOFLAGS": "-modcacherw",
    } | settings
    (TREE / "env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))


def debian_pattern(path: str) -> str:
    """Return a pattern for the packages that may have the module `path`, by Debian's rule for their names."""
    host, *parts = path.lower().replace("_", "-").split("/")
    names = [_HOSTS.get(host, re.sub(r"^(?:go|www)\.|\.\w+$", "", host).split(".")[0]), *parts]
    tails = "".join(f"(?:-{re.escape(part)}" for part in names[2:]) + ")?" * len(names[2:])
    return rf"golang-{re.escape('-'.join(names[:2]))}{tails}(?:[.-]v\d+)?-dev"


def debians_modules(wanted: dict[str, str]) -> dict[str, Module]:
    """Return Debian's module for each path. Stable's is taken unless it is too old."""
    found: dict[str, Module] = {}
    lacking = wanted
    for debian in Debian.suites("golang-"):
        for path, package, folder in _modules_of(debian, lacking, wanted) if lacking else ():
            if path in lacking or path not in found:
                version = debian.version(package)
                upstream = re.sub(r"^\d+:|-[^-]*$", "", version)
                fits = _is_as_new(upstream, wanted.get(path, ""))
                found[path] = Module(f"Debian's {package} {version}", folder, fits)
        lacking = {
            path: one for path, one in lacking.items() if not (path in found and found[path].is_as_new)
        }
    return {path: one for path, one in found.items() if path in wanted or not _is_inside(path, found)}


def _is_inside(path: str, modules: dict[str, Module]) -> bool:
    """Return whether another of `modules` has the package `path`, as a suite may divide it otherwise."""
    others = ((one, module) for one, module in modules.items() if path.startswith(f"{one}/"))
    folders = (module.folder / path.removeprefix(f"{one}/") for one, module in others)
    return any(any(one.glob("*.go")) and not (one / "go.mod").exists() for one in folders)


def _is_as_new(debians: str, wanted: str) -> bool:
    """Compare the versions, or their dates if both are of a commit with no tag."""
    dates = [re.findall(r"20\d{6}", one)[:1] for one in (debians, wanted)]
    return dates[0] >= dates[1] if all(dates) else numbers(debians)[:3] >= numbers(wanted)[:3]


def numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _modules_of(
    debian: Debian, sought: Iterable[str], wanted: dict[str, str]
) -> Iterator[tuple[str, str, Path]]:
    """Yield the path, package and folder of each module that a suite has for the `sought` ones.

    Those that have no go.mod take their paths from all that are `wanted`.
    """
    for package, root in debian.unpack(debian.matching("|".join(map(debian_pattern, sought)))).items():
        top = root / _GOPATH
        declared = {
            file.parent: _module_in(file) for file in top.rglob("go.mod") if "testdata" not in file.parts
        }
        yield from ((path, package, folder) for folder, path in declared.items() if path)
        if not declared and (folders := [file.parent for file in top.rglob("*.go")]):
            common = Path(os.path.commonpath(folders))
            holders = (top / path for path in wanted if common.is_relative_to(top / path))
            yield str((folder := next(holders, common)).relative_to(top)), package, folder
        others = (path for path in wanted if path not in declared.values())
        yield from ((path, package, top / path) for path in others if any((top / path).glob("*.go")))


def _module_in(file: Path) -> str:
    return "".join(re.findall(r'(?m)^module\s+"?([^\s"]+)', text_of(file))[:1])


def allow_later_go(folder: Path, newest: str) -> None:
    """Let stand-ins name a later Go than the project, whose own language and defaults stay as they are."""
    work = Path(answer_of("go", "env", "GOWORK", cwd=folder).strip() or folder / "go.work")
    own = "".join(re.findall(r"(?m)^go (\d+\.\d+)", text_of(work) or text_of(folder / "go.mod"))[:1])
    if not work.exists():
        work.write_text("use .\n")
    defaults = f"-godebug=default=go{max(own, '1.20', key=numbers)}"
    required(run("go", "work", "edit", f"-go={newest}", defaults, work))
    keep(work)


def stand_in(request: Request, modules: dict[Path, Any]) -> list[tuple[str, str, bool]]:
    """Have Debian's modules replace those that the project's `modules` require, or else empty ones."""
    own = {one["Module"]["Path"] for one in modules.values()}
    replaced = (one for each in modules.values() for one in each["Replace"] or ())
    own |= {one["Old"]["Path"] for one in replaced if not one["New"].get("Version")}
    listed = [one for each in modules.values() for one in each["Require"] or () if one["Path"] not in own]
    wanted = {one["Path"]: one["Version"] for one in listed}
    newest = answer_of("go", "env", "GOVERSION").strip().removeprefix("go")
    found = {path: one for path, one in debians_modules(wanted).items() if path not in own}
    edits = []
    for number, path in enumerate({**wanted, **found}):
        copy = TREE / f"debian/{number}"
        if path in found:
            shutil.copytree(found[path].folder, copy, symlinks=True)
        copy.mkdir(parents=True, exist_ok=True)
        language = "".join(re.findall(r"(?m)^go (\d+\.\d+)", text_of(copy / "go.mod"))[:1]) or "1.16"
        (copy / "go.mod").unlink(missing_ok=True)
        (copy / "go.mod").write_text(f"module {path}\ngo {min(language, newest, key=numbers)}\n")
        major = "".join(re.findall(r"[./]v(\d+)$", path)) or "0"
        edits += [] if path in wanted else [f"-require={path}@v{major}.0.0"]
        edits.append(f"-replace={path}={request.place}/debian/{number}")
    for folder in modules:
        required(run("go", "mod", "edit", *edits, cwd=folder))
        keep(folder / "go.mod")
    allow_later_go(request.manifest.parent, newest)
    # One that is marked as indirect may be imported all the same.
    needed = {path: found.get(path) for path in wanted}
    return [
        # Before version 1, a module promises nothing of its later versions.
        (
            f"{path} {wanted[path]}",
            used.title if used else "an empty module",
            bool(used and used.is_as_new and not wanted[path].startswith("v0.")),
        )
        for path, used in needed.items()
    ]


def main() -> None:
    request = begin()
    folder, proxies = request.manifest.parent, request.user["proxies"]
    # Only the proxies are asked, so that a project can't name a server of its own.
    os.environ |= {"GOPROXY": ",".join(proxies), "GOVCS": "*:off", "GOSUMDB": "off", "GOTOOLCHAIN": "local"}
    os.environ |= {"GOMODCACHE": str(_MODULES), "GOFLAGS": "-modcacherw"}
    write_settings()
    if (folder / "vendor/modules.txt").is_file():
        finish("always")
    folders = answer_of("go", "list", "-m", "-f", "{{.Dir}}", cwd=folder).splitlines()
    read = [(one, answer_of("go", "mod", "edit", "-json", cwd=Path(one))) for one in folders]
    if not (read and all(text for _, text in read)):
        finish("now")  # The build reports what is wrong with it.
    if (ran := run("go", "mod", "download", cwd=folder)).ok or any(map(is_in_reach, proxies)):
        required(ran)
        if (_MODULES / "cache/download").is_dir():
            shutil.copytree(
                _MODULES / "cache/download",
                TREE / "proxy",
                ignore=shutil.ignore_patterns("*.lock", "*.ziphash"),
            )
            write_settings(GOPROXY=f"file://{request.place}/proxy")
        finish("always")
    finish("today", stand_in(request, {Path(one): json.loads(text) for one, text in read}))


main()
