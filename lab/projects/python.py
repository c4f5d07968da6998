"""What a Python project needs, read from its files without running any of them."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.errors import UsageError

_TEST_GROUPS = ("test", "tests", "testing")


def drives_native_build(folder: Path) -> bool:
    """Whether its CMake or Meson files are meant to be run by pip."""
    requires = _strings(_pyproject(folder), "build-system", "requires")
    return any(
        _name(requirement) in ("scikit-build", "scikit-build-core", "meson-python")
        for requirement in requires
    )


def requirements(folder: Path) -> list[str]:
    """To build it, run it and test it."""
    pyproject = _pyproject(folder)
    running = [*_strings(pyproject, "project", "dependencies"), *_setup_cfg(folder), *_setup_py(folder)]
    found = ["pip", *(_strings(pyproject, "build-system", "requires") or ["setuptools"])]
    found += running or _listed(folder / "requirements.txt")
    for group in _TEST_GROUPS:
        found += _strings(pyproject, "project", "optional-dependencies", group)
        found += _strings(pyproject, "dependency-groups", group)
        found += _listed(folder / f"requirements-{group}.txt")
    # An extra may name the project itself, which must not come from an index.
    own = [_name(name) for name in _strings(pyproject, "project", "name")]
    return [requirement for requirement in dict.fromkeys(found) if _name(requirement) not in ("", *own)]


def _name(requirement: str) -> str:
    match = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
    return re.sub(r"[-_.]+", "-", match[0]).lower() if match else ""


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


def _pyproject(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_text(folder / "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"pyproject.toml: {error}", hint="Correct it, and run `lab init` again.") from None


def _strings(value: Any, *keys: str) -> list[str]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    items = value if isinstance(value, list | tuple) else [value]
    return [" ".join(item.split()) for item in items if isinstance(item, str)]


def _lines(text: str) -> list[str]:
    """Without comments, options and hashes."""
    return [re.split(r"(?:^|\s)(?:#|-|\\$)", line)[0].strip() for line in text.splitlines()]


def _listed(path: Path) -> list[str]:
    return _lines(_text(path))


def _setup_cfg(folder: Path) -> list[str]:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_string(_text(folder / "setup.cfg"), "setup.cfg")
    except configparser.Error as error:
        raise UsageError(str(error), hint="Correct it, and run `lab init` again.") from None
    listed = settings.get("options", "install_requires", fallback="")
    if listed.startswith("file:"):
        return [line for name in listed[5:].split(",") for line in _listed(folder / name.strip())]
    return [line for line in _lines(listed) if line]


def _setup_py(folder: Path) -> Iterator[str]:
    """Only lists that are written out in the call."""
    try:
        tree = ast.parse(_text(folder / "setup.py"))
    except (SyntaxError, ValueError):
        return  # It may be for a newer Python than the lab's, and the build will say if not.
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg in ("install_requires", "setup_requires"):
            for item in getattr(node.value, "elts", ()):
                yield from _strings(getattr(item, "value", None))
