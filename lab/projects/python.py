"""Python projects."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from lab.projects import requirements
from lab.projects.build_system import BuildSystem, Part, command, files, text_of, users_words
from lab.projects.cargo import Cargo
from lab.projects.make import COPY
from lab.projects.survey import Question, Survey, Surveyor, Tooling
from lab.results.patterns import series

_SETTINGS = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg")
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")
_BUNDLED = re.compile(r"(?i)_?(?:third_?party|3rdparty|vendor(?:ed)?|extern(?:als?)?|deps|subprojects)")
_COLLECTED = ("test_*.py", "*_test.py")


class Python(BuildSystem):
    """A project that pip installs and pytest tests."""

    name = "python"
    markers = ("pyproject.toml", "setup.py", "setup.cfg")
    build_files = (*markers, "meson.build", "CMakeLists.txt", "*.cmake")

    def package_in(self, folder: Path) -> str | None:
        """Return the folder of the package that a project has beside its main build, if that has tests."""
        places = (
            place for place in ("", "python", "bindings/python") if requirements.is_package(folder / place)
        )
        return next((place for place in places if any(_test_files(folder / place))), None)

    def survey(self, surveyor: Surveyor) -> Survey:
        below = self._below(surveyor)
        backend = requirements.backend(surveyor.folder / below)
        question = Question(
            self.name,
            settings=backend.settings,
            pip=_for_target(backend.requires),
            env=_version(surveyor),
            below=below,
            lists_tests=False,
            tooling=self._tooling(surveyor),
        )
        survey = surveyor.survey(question)
        if not survey.answer.ok and (more := survey.answer.details.get("for_building")):
            return surveyor.survey(replace(question, pip=_for_target([*backend.requires, *more])))
        return survey

    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        below = self._below(surveyor)
        folder, place = surveyor.folder / below, str(Path(surveyor.within, below))
        there = "" if place == "." else f"cd {shlex.quote(place)} && "
        pytest, notes = pytest_options(folder)
        return Part(
            steps={
                "copy": COPY,
                "install": command(f"{there}lab-pip-install $PREFIX", users_words(surveyor, self)),
            },
            checks=({"pytest": pytest | ({"folder": place} if there else {})},) if pytest else (),
            env=_version(surveyor),
            pip=_for_target(requirements.requirements(folder, survey.answer.details)),
            tooling=self._tooling(surveyor),
            notes=notes,
        )

    def _tooling(self, surveyor: Surveyor) -> Tooling:
        manifest = requirements.cargo_manifest(surveyor.folder / self._below(surveyor))
        return (
            Cargo().tooling(surveyor, os.path.relpath(manifest.parent, surveyor.folder))
            if manifest
            else Tooling()
        )

    def _below(self, surveyor: Surveyor) -> str:
        return "" if requirements.is_package(surveyor.folder) else self.package_in(surveyor.folder) or ""


def pytest_options(folder: Path) -> tuple[dict[str, Any] | None, tuple[str, ...]]:
    """Return the options of the project's `pytest` check, or None if it has no tests, and notes on it."""
    arguments, notes = _collection(folder)
    options: dict[str, Any] = {"no_tests": "error"}
    return options | ({"args": arguments} if arguments else {}) if any(_test_files(folder)) else None, notes


def _for_target(names: list[str]) -> tuple[str, ...]:
    return tuple(f"{name}:target" for name in dict.fromkeys(names))


def _version(surveyor: Surveyor) -> dict[str, str]:
    """Return the variable that gives a version to a project that would take it from a tag, and has none."""
    folder = surveyor.folder
    settings = "\n".join(text_of(folder / name) for name in Python.markers)
    if (folder / "PKG-INFO").is_file() or not re.search(r"[_-]scm|hatch-vcs", settings):
        return {}
    logs = sorted(path for path in folder.iterdir() if path.name.upper().startswith(("CHANGE", "NEWS")))
    known = (surveyor.project.tag or "", *(text_of(log)[:2000] for log in logs))
    # Tests skip themselves in old versions, so the last resort is a high one.
    version = next((found[0] for text in known if (found := _VERSION.search(text))), "9999.0.0")
    return {"SETUPTOOLS_SCM_PRETEND_VERSION": version}


def _test_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the project's own files that pytest collects by default, and the other modules with tests."""
    collected, others = [], []
    for file in files(folder, "test*.py", "*_test.py", "*_tests.py"):
        name = file.relative_to(folder)
        if _bundled_folder(name, folder) or name.parts[0] == "build":
            continue
        if any(map(name.match, _COLLECTED)):
            collected.append(name)
        elif re.search(r"(?m)^\s+def test\w*\(self|^def (?:test_|load_tests\b)", text_of(file)):
            others.append(name)
    return collected, others


def _bundled_folder(name: Path, top: Path) -> Path | None:
    """Return the folder of another project's code that the file `name` lies in."""
    submodules = re.findall(r"(?m)^\s*path\s*=\s*(.*?)\s*$", text_of(top / ".gitmodules"))
    above = (folder for folder in reversed(name.parents) if not re.match("test", str(folder)))
    return next((one for one in above if _BUNDLED.fullmatch(one.name) or str(one) in submodules), None)


def _looping_links(top: Path) -> Iterator[Path]:
    """Yield the links to a folder that holds them. pytest follows those 40 times, and repeats every test."""
    for parent, folders, _ in os.walk(top):
        for folder in (Path(parent, name) for name in folders):
            if folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve()):
                yield folder.relative_to(top)


def _collection(folder: Path) -> tuple[list[str], tuple[str, ...]]:
    """Return pytest's arguments, and notes on the tests that are left out."""
    settings = "\n".join(text_of(folder / name) for name in _SETTINGS)
    collected, others = _test_files(folder)
    arguments = [f"--ignore={link}" for link in sorted(_looping_links(folder))]
    if any(re.search(r"\bload_tests\b", text_of(folder / name)) for name in (*collected, *others)):
        arguments += ["-p", "lab_load_tests"]
    if others and not re.search(r"(?m)^\s*python_files\s*=", settings):
        arguments += [
            "-o",
            f"python_files={' '.join(dict.fromkeys((*_COLLECTED, *(one.name for one in others))))}",
        ]
    if re.search(r"(?m)^\s*testpaths\s*=", settings):
        return arguments, ()
    every = (
        file.relative_to(folder)
        for file in files(folder, *_COLLECTED, "conftest.py", *(o.name for o in others))
    )
    bundled = sorted({str(one) for name in every if (one := _bundled_folder(name, folder))})
    notes = (f"The tests of bundled code were left out: {series(bundled)}.",) if bundled else ()
    return [*arguments, *(f"--ignore={one}" for one in bundled)], notes
