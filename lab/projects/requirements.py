"""What a Python project needs, read from its files without running any of them."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lab.errors import UsageError
from lab.system.text import decode

_TEST_GROUPS = ("test", "tests", "testing")


def drives_native_build(folder: Path) -> bool:
    """Return whether the project's CMake or Meson files are meant to be run by pip."""
    requires = _strings(_pyproject(folder), "build-system", "requires")
    return not {"scikit-build", "scikit-build-core", "meson-python"}.isdisjoint(map(_name, requires))


def requirements(folder: Path) -> list[str]:
    """Return the requirements for building, running and testing the project."""
    pyproject = _pyproject(folder)
    running = [*_strings(pyproject, "project", "dependencies"), *_setup_cfg(folder), *_setup_py(folder)]
    found = ["pip", *(_strings(pyproject, "build-system", "requires") or ["setuptools"])]
    found += running or _lines(_text(folder / "requirements.txt"))
    for group in _TEST_GROUPS:
        found += _strings(pyproject, "project", "optional-dependencies", group)
        found += _strings(pyproject, "dependency-groups", group)
        found += _lines(_text(folder / f"requirements-{group}.txt"))
    # An extra may name the project itself, which must not come from an index.
    own = [_name(name) for name in _strings(pyproject, "project", "name")]
    return [requirement for requirement in dict.fromkeys(found) if _name(requirement) not in ("", *own)]


def _name(requirement: str) -> str:
    match = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
    return canonicalize_name(match[0]) if match else ""


def _text(path: Path) -> str:
    return decode(path.read_bytes(), "replace") if path.is_file() else ""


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
    """Return the lines of a requirements file without their comments, options and hashes."""
    return [re.split(r"(?:^|\s)(?:#|-|\\$)", line)[0].strip() for line in text.splitlines()]


def _setup_cfg(folder: Path) -> list[str]:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_string(_text(folder / "setup.cfg"), "setup.cfg")
    except configparser.Error as error:
        raise UsageError(str(error), hint="Correct it, and run `lab init` again.") from None
    listed = settings.get("options", "install_requires", fallback="")
    if listed.startswith("file:"):
        return [line for name in listed[5:].split(",") for line in _lines(_text(folder / name.strip()))]
    return [line for line in _lines(listed) if line]


def _setup_py(folder: Path) -> Iterator[str]:
    """Yield the requirements that setup.py lists as literals in its call."""
    try:
        tree = ast.parse(_text(folder / "setup.py"))
    except (SyntaxError, ValueError):
        return  # It may be for a newer Python than the lab's, and the build will say if not.
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg in ("install_requires", "setup_requires"):
            for item in getattr(node.value, "elts", ()):
                yield from _strings(getattr(item, "value", None))
