"""What a build system does for `folder.py`: it asks its tool, and gives its part of the scenario."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path
from typing import Any, ClassVar

from lab.projects.package_manager import PackageManager
from lab.projects.survey import Question, Survey, Surveyor, Tooling
from lab.results.patterns import series
from lab.system.text import decode

_CHECKS_BY_ASSERT = re.compile(r"(?m)^[^/\n]*(?<![\w.])assert\s*\(")
_IS_AN_ASSERT = re.compile(r"#\s*define\s+(\w+)\(.*(?<![\w.])assert\s*\(")


@dataclass(frozen=True, kw_only=True)
class Part:
    """One build of a folder's scenario, and the checks that run its tests."""

    steps: Mapping[str, str]
    """By their names."""
    reconfigure: str | None = None
    """The command that turns the tests on in a build folder which someone else has configured."""
    checks: tuple[dict[str, Any], ...] = ()
    """Each has the key of a kind of check."""
    guesses_tests: bool = False
    """Whether the project declares no tests, and the checks run programs that are only named like tests."""
    env: Mapping[str, str] = field(default_factory=dict)
    pip: tuple[str, ...] = ()
    tooling: Tooling = field(default_factory=Tooling)
    notes: tuple[str, ...] = ()
    runs_make: bool = False
    """Whether the project's own Makefiles run, and so could take the lab's variables for theirs."""
    loses_asserts: bool = False
    """Whether its tests check by `assert`, which its own flags turn off."""


class BuildSystem(ABC):
    """One way to build a folder."""

    name: ClassVar[str]
    """As for `--kind`."""
    markers: ClassVar[tuple[str, ...]]
    """The files of which such a project's top folder has one."""
    build_files: ClassVar[tuple[str, ...]]
    """Globs for the names of the files that say how it is built."""
    takes_defines: ClassVar[bool] = False
    manager: ClassVar[PackageManager | None] = None
    """Set if it fetches the project's dependencies too."""
    test_formats: ClassVar[Mapping[str, str]] = {}
    """The format of a `--test-command`, by a pattern for its start."""

    def has_marker(self, folder: Path) -> bool:
        return any((folder / name).is_file() for name in self.markers)

    def has_own_tests(self, surveyor: Surveyor) -> bool:
        """Return whether it is worth a build of its own, beside the Python package that it is a part of."""
        return True

    def survey(self, surveyor: Surveyor) -> Survey:
        return surveyor.survey(Question(self.name, users_words(surveyor, self)))

    @abstractmethod
    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        """Return how to build and test the project. Where it could not be configured, give the usual way."""


def users_words(surveyor: Surveyor, system: BuildSystem) -> tuple[str, ...]:
    asked = surveyor.services.asked
    return (*(f"-D{one}" for one in asked.defines if system.takes_defines), *asked.build_options)


def command(start: str, words: Iterable[str] = (), end: str = "") -> str:
    """Return a command, in which only `words` are quoted."""
    return " ".join(filter(None, (start, shlex.join(words), end)))


def suite(run: str, format: str) -> dict[str, Any]:
    return {"suite": {"run": run, "format": format, "no_tests": "error"}}


def loses_asserts(survey: Survey, surveyor: Surveyor) -> bool:
    sources = list(filter(None, map(surveyor.file_at, survey.answer.details.get("without_asserts", ()))))
    headers = (
        {file: text_of(file) for file in files(surveyor.folder, "*.h", "*.hh", "*.hpp")} if sources else {}
    )
    macros = {name for text in headers.values() for name in _IS_AN_ASSERT.findall(text.replace("\\\n", " "))}

    def checks_by_assert(source: Path) -> bool:
        text = text_of(source)
        # The helpers of tests lie beside them.
        own = (source.parent / name for name in re.findall(r'#\s*include\s*"([^"./][^"]*)"', text))
        whole = "\n".join(
            [text, *(headers.get(file, "") for file in own if source.parent != surveyor.folder)]
        )
        is_used = _CHECKS_BY_ASSERT.search(whole) or not macros.isdisjoint(re.findall(r"\w+", text))
        return bool(is_used) and "undef NDEBUG" not in whole

    return any(map(checks_by_assert, sources))


def left_out_modules(surveyor: Surveyor, manifest: str, built: Iterable[str] | None) -> tuple[str, ...]:
    """Return a note on the folders that have a `manifest` of their own, and are not among those `built`."""
    known = set(map(surveyor.file_at, built or ()))
    others = (one for one in files(surveyor.folder, manifest) if built and one.resolve() not in known)
    folders = [str(one.parent.relative_to(surveyor.folder)) for one in others]
    folders = [
        one for one in folders if not {"vendor", "testdata", "fixtures", "."} & {one, *Path(one).parts}
    ]
    note = f"These folders have a {manifest} of their own, and were not tested: {series(folders, most=10)}."
    return (note,) if folders else ()


def files(folder: Path, *patterns: str) -> Iterator[Path]:
    """Yield the files that match `patterns`, outside hidden folders, build trees and virtual environments."""
    is_wanted = re.compile("|".join(map(translate, patterns)) or "(?!)").match
    for parent, folders, names in os.walk(folder):
        if parent != str(folder) and {"CMakeCache.txt", "build.ninja", "pyvenv.cfg"} & set(names):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(filter(is_wanted, names))))


def text_of(file: Path) -> str:
    """Return the text of a project's file, or nothing if there is none."""
    return re.sub(r"\r\n?", "\n", decode(file.read_bytes(), "replace")) if os.path.isfile(file) else ""


def declares(folder: Path, patterns: tuple[str, ...], declaration: str) -> bool:
    paths = (*files(folder, *patterns), *(folder / pattern for pattern in patterns if "/" in pattern))
    return any(re.search(declaration, text_of(path), re.MULTILINE) for path in paths)
