"""What a Python project needs: what its backend says, and what its standard files list."""

import configparser
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lab.errors import UsageError
from lab.projects.build_system import files, text_of

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_TEST_GROUPS = ("test", "tests", "testing")
_TEST_FILES = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
_TEST_FILES_BELOW = ("requirements/{}.txt", "{}/requirements.txt")
_HINT = "Correct it, and try again."


def is_package(folder: Path) -> bool:
    """Return whether there is something for pip to build, and not only the settings of tools."""
    return (folder / "setup.py").is_file() or bool({"project", "build-system"} & _pyproject(folder).keys())


def drives_native_build(folder: Path) -> bool:
    """Return whether the project's CMake, Meson or Cargo files are meant to be run by pip."""
    return _requires_one(folder, "scikit-build", "scikit-build-core", "meson-python") or _builds_rust(folder)


def _builds_rust(folder: Path) -> bool:
    return _requires_one(folder, "maturin", "setuptools-rust") or "setuptools_rust" in text_of(
        folder / "setup.py"
    )


def _requires_one(folder: Path, *names: str) -> bool:
    return any(name_in(one) in names for one in _strings(_pyproject(folder), "build-system", "requires"))


def cargo_manifest(folder: Path) -> Path | None:
    """Return the Cargo.toml that the project's backend builds, if it is one for Rust."""
    if not _builds_rust(folder):
        return None
    named = (folder / path for path in _strings(_pyproject(folder), "tool", "maturin", "manifest-path"))
    found = sorted(files(folder, "Cargo.toml"), key=lambda file: len(file.parts))
    return next((Path(os.path.normpath(one)) for one in (*named, *found) if one.is_file()), None)


@dataclass(frozen=True)
class Backend:
    """A project's build backend: what it needs, and the settings for `scripts/call_hooks.py`."""

    requires: list[str]
    settings: dict[str, Any]


def backend(folder: Path) -> Backend:
    pyproject = _pyproject(folder)
    dynamic = _strings(pyproject, "project", "dynamic")
    names = _strings(pyproject, "build-system", "build-backend")
    settings = {
        "backend": next(iter(names), "setuptools.build_meta:__legacy__"),
        "backend_path": _strings(pyproject, "build-system", "backend-path"),
        "wants_metadata": "project" not in pyproject or any("dependencies" in name for name in dynamic),
    }
    usual = ["setuptools", *["setuptools-rust"] * _builds_rust(folder)]
    return Backend(["pip", *(_strings(pyproject, "build-system", "requires") or usual)], settings)


def requirements(folder: Path, said: dict[str, Any]) -> list[str]:
    """Return the requirements to build, run and test the project, given what its backend `said`."""
    pyproject, metadata = _pyproject(folder), _by_extra(_strings(said, "requires_dist"))

    def extra(name: str) -> list[str]:
        return _strings(pyproject, "project", "optional-dependencies", name) or metadata.get(name, [])

    found = [*backend(folder).requires, *_strings(said, "for_building")]
    running = _strings(pyproject, "project", "dependencies") or metadata.get("")
    found += running or _file(folder / "requirements.txt", folder)
    found += [*_strings(said, "for_tests"), *_tox(folder)]
    for group in _TEST_GROUPS:
        found += [*extra(group), *_group(pyproject, group)]
        for name in (*_TEST_FILES, *_TEST_FILES_BELOW):
            found += _file(folder / name.format(group), folder)
    # An extra may name the project itself, which must not come from an index, to get its other extras.
    own = set(map(name_in, (*_strings(pyproject, "project", "name"), *_strings(said, "name"))))
    for requirement in found:
        if name_in(requirement) in own and (extras := re.search(r"\[(.*?)\]", requirement)):
            more = (one for name in extras[1].split(",") for one in extra(name.strip()))
            found += [one for one in more if one not in found]
    return [requirement for requirement in dict.fromkeys(found) if name_in(requirement) not in ("", *own)]


def for_tests(folder: Path) -> list[str]:
    """Return the requirements that the project's files list for its tests."""
    others = {*backend(folder).requires, *_strings(_pyproject(folder), "project", "dependencies")}
    return [text for text in requirements(folder, {}) if text not in others and _is_on_an_index(text)]


def _parsed(text: str) -> "Requirement | None":
    from packaging.requirements import InvalidRequirement, Requirement  # It is slow to load.

    with suppress(InvalidRequirement):
        return Requirement(text)
    return None


def _is_on_an_index(text: str) -> bool:
    return bool((requirement := _parsed(text)) and not requirement.url)


def _tox(folder: Path) -> Iterator[str]:
    """Return the requirements of tox's ordinary environment, but for those with a condition or a variable."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        settings.read_string(text_of(folder / "tox.ini"))
    lines = settings.get("testenv", "deps", fallback="").splitlines()
    return filter(_is_on_an_index, map(_without_options, lines))


def _by_extra(requires_dist: list[str]) -> dict[str, list[str]]:
    """Return the requirements of a package's metadata by their extra, which is empty for those of all."""
    found: dict[str, list[str]] = {}
    for text in requires_dist:
        marker = re.search(r"""(?:;| and) extra == ["'](.+)["']$""", text)
        found.setdefault(marker[1] if marker else "", []).append(
            text[: marker.start() if marker else None].strip()
        )
    return found


def name_in(requirement: str) -> str:
    from packaging.utils import canonicalize_name

    match = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
    return canonicalize_name(match[0]) if match else ""


def check_syntax(folder: Path) -> None:
    try:
        tomllib.loads(text_of(folder / "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"pyproject.toml: {error}", hint=_HINT) from None


def _pyproject(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := text_of(folder / "pyproject.toml"))
    except tomllib.TOMLDecodeError:
        # A change may have broken it, and then the build is to fail at pip.
        return {name: {} for name in re.findall(r"(?m)^\[(project|build-system)\]", text)}


def _items(value: Any, *keys: str) -> list[Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return list(value) if isinstance(value, list | tuple) else [value]


def _strings(value: Any, *keys: str) -> list[str]:
    return [" ".join(item.split()) for item in _items(value, *keys) if isinstance(item, str)]


def _group(pyproject: dict[str, Any], name: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    yield from _strings(pyproject, "dependency-groups", name)
    for item in _items(pyproject, "dependency-groups", name):
        for other in _strings(item, "include-group"):
            yield from _group(pyproject, other, (*above, name)) if other not in above else ()


def _without_options(line: str) -> str:
    return " ".join(re.split(r"(?:^|\s)(?:#|-|\\$)", line.strip())[0].split())


def _file(path: Path, top: Path, above: tuple[Path, ...] = ()) -> list[str]:
    """Return what a requirements file asks of an index, with what the files that it includes do."""
    if (path := path.resolve()) in above or not path.is_relative_to(top.resolve()):
        return []
    found: list[str] = []
    for number, line in enumerate(text_of(path).splitlines(), 1):
        if included := re.match(r"\s*(?:-r|--requirement)[\s=]*(\S+)", line):
            found += _file(path.parent / included[1], top, (*above, path))
        elif (text := _without_options(line)) and not re.match(r"[./]|[\w+]+://", text):
            if not _parsed(text):
                place = f"{path.relative_to(top.resolve())}:{number}"
                raise UsageError(f"{place}: {text[:80]!r} is not a requirement", hint=_HINT)
            found.append(text)
    return found
