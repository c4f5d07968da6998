"""A first scenario for the project in a folder."""

import json
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from lab.errors import UsageError
from lab.projects import python
from lab.system.text import decode

MARKERS = {
    "cmake": ("CMakeLists.txt",),
    "meson": ("meson.build",),
    "autotools": ("configure.ac", "configure.in", "configure"),
    "python": ("pyproject.toml", "setup.py", "setup.cfg"),
}

# The files that would declare tests, and what they would say.
_TESTS = {
    "cmake": (("CMakeLists.txt", "*.cmake"), r"(?i)^[^#\n]*\b(add_test|\w+_(discover|add)_tests)\s*\("),
    "meson": (("meson.build",), r"^[^#\n]*\btest\s*\("),
    "autotools": (("Makefile.am", "Makefile.in", "*.mk"), r"^\s*(TESTS\s*\+?=|check(-local)?\s*:)"),
}


def kinds_in(folder: Path) -> list[str]:
    """Return the build systems that `folder` has, the likeliest first."""
    kinds = [kind for kind, names in MARKERS.items() if any((folder / name).is_file() for name in names)]
    if "python" in kinds and len(kinds) > 1 and python.drives_native_build(folder):
        return ["python", *kinds[:-1]]
    return kinds


def scenario_for(folder: Path, kind: str) -> str:
    import jinja2

    if not any((folder / name).is_file() for name in MARKERS[kind]):
        raise UsageError(f"{folder} has no {' or '.join(MARKERS[kind])}")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quoted"] = json.dumps
    facts: dict[str, object]
    if kind == "python":
        facts = {"tests": _python_tests(folder), "requirements": python.requirements(folder)}
    else:
        facts = {"tests": _has_tests(folder, kind)}
    name = re.sub(r"[^\w.+-]+", "-", folder.name, flags=re.ASCII).strip("_.+-")[:60] or "project"
    return templates.get_template(f"{kind}.yaml.j2").render(name=name, **facts)


def _files(folder: Path, patterns: tuple[str, ...]) -> Iterator[Path]:
    """Yield the files that match `patterns`, outside hidden folders, build trees and virtual environments."""
    for parent, folders, names in os.walk(folder):
        if parent != str(folder) and {"CMakeCache.txt", "build.ninja", "pyvenv.cfg"} & set(names):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if any(fnmatchcase(name, pattern) for pattern in patterns) and Path(parent, name).is_file():
                yield Path(parent, name)


def _has_tests(folder: Path, kind: str) -> bool:
    patterns, declaration = _TESTS[kind]
    return any(
        re.search(declaration, decode(path.read_bytes(), "replace"), re.MULTILINE)
        for path in _files(folder, patterns)
    )


def _python_tests(folder: Path) -> str | None:
    found = [path.relative_to(folder).parts[0] for path in _files(folder, ("test_*.py", "*_test.py"))]
    usual = [name for name in ("tests", "test") if name in found]
    return f"$SRC/project/{usual[0]}" if usual else "$SRC/project" if found else None
