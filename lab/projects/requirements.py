"""What a Python project needs, read from its files without running any of them."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lab.errors import UsageError
from lab.projects.build_system import text_of

_TEST_GROUPS = ("test", "tests", "testing")
_TEST_FILES = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
_TEST_FILES_BELOW = ("requirements/{}.txt", "{}/requirements.txt")
_HINT = "Correct it, and try again."


def is_package(folder: Path) -> bool:
    """Return whether there is something for pip to build, and not only the settings of tools."""
    return (folder / "setup.py").is_file() or bool({"project", "build-system"} & _pyproject(folder).keys())


def drives_native_build(folder: Path) -> bool:
    """Return whether the project's CMake or Meson files are meant to be run by pip."""
    requires = _strings(_pyproject(folder), "build-system", "requires")
    return not {"scikit-build", "scikit-build-core", "meson-python"}.isdisjoint(map(_name, requires))


def requirements(folder: Path) -> list[str]:
    """Return the requirements for building, running and testing the project."""
    pyproject, setup, settings = _pyproject(folder), _setup_py(folder), _setup_cfg(folder)

    def option(section: str, key: str) -> list[str]:
        listed = settings.get(section, key, fallback="")
        if listed.startswith("file:"):
            return [one for name in listed[5:].split(",") for one in _file(folder / name.strip(), folder)]
        return [one for line in listed.splitlines() if (one := _without_options(line))]

    def extra(name: str) -> list[str]:
        declared = _strings(pyproject, "project", "optional-dependencies", name)
        return [*declared, *_strings(setup, "extras_require", name), *option("options.extras_require", name)]

    running = _strings(pyproject, "project", "dependencies")
    running += [*option("options", "install_requires"), *_strings(setup, "install_requires")]
    found = ["pip", *(_strings(pyproject, "build-system", "requires") or ["setuptools"])]
    found += [*option("options", "setup_requires"), *_strings(setup, "setup_requires")]
    found += running or _file(folder / "requirements.txt", folder)
    found += [*option("options", "tests_require"), *_strings(setup, "tests_require")]
    for group in _TEST_GROUPS:
        found += [*extra(group), *_group(pyproject, group)]
        for name in (*_TEST_FILES, *_TEST_FILES_BELOW):
            found += _file(folder / name.format(group), folder)
    # An extra may name the project itself, which must not come from an index, to get its other extras.
    names = (*_strings(pyproject, "project", "name"), *_strings(setup, "name"), *option("metadata", "name"))
    own = set(map(_name, names))
    for requirement in found:
        if _name(requirement) in own and (extras := re.search(r"\[(.*?)\]", requirement)):
            more = (one for name in extras[1].split(",") for one in extra(name.strip()))
            found += [one for one in more if one not in found]
    return [requirement for requirement in dict.fromkeys(found) if _name(requirement) not in ("", *own)]


def _name(requirement: str) -> str:
    match = re.match(r"[A-Za-z0-9][\w.-]*", requirement)
    return canonicalize_name(match[0]) if match else ""


def _pyproject(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(folder / "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"pyproject.toml: {error}", hint=_HINT) from None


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
            try:
                Requirement(text)
            except InvalidRequirement:
                place = f"{path.relative_to(top.resolve())}:{number}"
                raise UsageError(f"{place}: {text[:80]!r} is not a requirement", hint=_HINT) from None
            found.append(text)
    return found


def _setup_cfg(folder: Path) -> configparser.ConfigParser:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_string(text_of(folder / "setup.cfg"), "setup.cfg")
    except configparser.Error as error:
        raise UsageError(str(error), hint=_HINT) from None
    return settings


def _setup_py(folder: Path) -> dict[str, Any]:
    """Return those arguments of `setup` that are literals, or variables set to literals."""
    try:
        nodes = list(ast.walk(ast.parse(text_of(folder / "setup.py"))))
    except (SyntaxError, ValueError):
        return {}  # It may be for a newer Python than the lab's, and the build will say if not.
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}

    def value(node: ast.expr | None) -> Any:
        node = assigned.pop(node.id, None) if isinstance(node, ast.Name) else node
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {key.value: value(item) for key, item in pairs if isinstance(key, ast.Constant)}
        if isinstance(node, ast.List | ast.Tuple):
            return [value(item) for item in node.elts]
        return node.value if isinstance(node, ast.Constant) else None

    wanted = ("name", "install_requires", "setup_requires", "tests_require", "extras_require")
    calls = (n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func).endswith(("setup", "dict")))
    return {one.arg: value(one.value) for call in calls for one in call.keywords if one.arg in wanted}
