"""Add its profile to a check's record, and find what the change does to its work."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lab.checks.instruments import PROFILE
from lab.checks.machinecode.work import Profile, as_callgrind
from lab.errors import LabError
from lab.execute.context import RunContext
from lab.execute.executed import tests_of
from lab.results.coverage import is_test
from lab.results.model import CheckResult, Work, WorkChange
from lab.results.work import factor, is_of_image, vector_change, work_changes
from lab.sources.trees import same_file
from lab.system.files import files_in
from lab.toolchains.commands import HEADERS, SOURCES
from lab.toolchains.languages import SUFFIXES

_MOST_FUNCTIONS, _MOST_CHANGES = 30, 10
_NOISE = 0.1
"""A side's runs may differ by this share of what the sides differ by."""
_QUICK, _RERUNS_IF_QUICK, _RERUNS = 2.0, 4, 2
_PROSE = (".md", ".rst", ".adoc", "README", "README.txt")
_MAIN = re.compile(rb"(?s)\bmain\s*\(.*?(?:\n\}|\Z)|#\[(?:test|cfg\(test\))\].*")
"""A program's `main`, or the tests that end a file of Rust."""


def with_profile(check: CheckResult, profile: Profile, folder: Path, file: str) -> CheckResult:
    """Add `profile` to the record, and write all of it to `file` in the run's `folder`."""
    if not (every := profile.of(None)):
        return check
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text("".join(f"{line}\n" for line in as_callgrind(every)), encoding="utf-8")
    return replace(
        check,
        instructions=profile.total(None),
        cases=tuple(replace(case, instructions=profile.total(case.name) or None) for case in check.cases),
        profile=tuple(every[:_MOST_FUNCTIONS]),
        profile_file=file,
        instruments=(*check.instruments, PROFILE),
    )


@dataclass(frozen=True)
class WorkComparison:
    """Sets the two sides' profiles of one cell against each other."""

    context: RunContext
    base: CheckResult
    patched: CheckResult
    profiles: tuple[Profile, Profile]
    run_again: Callable[[frozenset[str]], tuple[Profile, Profile] | None]
    """Runs those tests, or all, on both sides."""

    def changes(self) -> tuple[WorkChange, ...]:
        """Return those that further runs confirm, so that chance made none."""
        old, new = self.profiles
        on_base = set(old.tests)
        each = {test: self._changes(test) for test in new.tests if test in on_base}
        # `_is_alike` reads every case, so it is asked only of the few tests that have changed.
        found = [one for test, changes in each.items() if changes and self._is_alike(test) for one in changes]
        if not found and self._is_alike(None):
            found = self._changes(None)
        heaviest: dict[tuple[str, bool], WorkChange] = {}
        for change in sorted(found, key=lambda one: (not one.is_more, -factor(one))):
            heaviest.setdefault((change.function, change.is_more), change)
        found = list(heaviest.values())[:_MOST_CHANGES]
        runs = [self.profiles]
        for _ in range(_RERUNS_IF_QUICK if self.base.seconds < _QUICK else _RERUNS):
            if not found:
                break
            if not (again := self.run_again(frozenset(one.test for one in found if one.test))):
                return ()
            runs.append(again)
            found = [one for one in found if _is_steady(one, runs)]
        return tuple(found)

    def _is_alike(self, test: str | None) -> bool:
        """Return whether `test`, or the whole check, passed with the same cases on both sides."""
        base, patched = (
            {case.name: case.outcome for case in side.cases if not test or test in tests_of(case.name)}
            for side in (self.base, self.patched)
        )
        if test:
            return base == patched and patched.get(test) == "passed"
        sides = (self.base, self.patched)
        is_whole = not any(case.same_as for side in sides if not side.same_as for case in side.cases)
        return base == patched and is_whole and self.base.outcome == self.patched.outcome == "passed"

    def _changes(self, test: str | None) -> list[WorkChange]:
        old, new = (profile.of(test) for profile in self.profiles)
        if not (found := work_changes(test, old, new)):
            return []
        edits = self.context.memo.get("edits", partial(_edits, self.context))
        # With the same sources of the software, only other machine code shows that it is built otherwise.
        may_ask_more = edits.tests or (edits.other_files and not (edits.software or _is_recompiled(old, new)))
        return work_changes(test, old, new, may_ask_more=True) if may_ask_more else found


def _is_recompiled(old: list[Work], new: list[Work]) -> bool:
    """Return whether the heaviest function of either side has other code on the other, or none."""
    for one, other in ((old, new), (new, old)):
        heaviest = next((work for work in one if not is_of_image(work)), None)
        same = ((work.file, work.function, work.size) for work in other)
        if heaviest and (heaviest.file, heaviest.function, heaviest.size) not in same:
            return True
    return False


def _is_steady(change: WorkChange, runs: list[tuple[Profile, Profile]]) -> bool:
    if change.ratio is None:
        return vector_change(change.test, *(profile.of(change.test) for profile in runs[-1])) == change

    def count(profile: Profile) -> int:
        every = profile.of(change.test)
        own = (work for work in every if (work.file, work.name) == (change.file, change.function))
        return sum(work.instructions for work in (own if change.is_own else every))

    base, patched = (list(map(count, side)) for side in zip(*runs, strict=True))
    return all(max(side) - min(side) <= _NOISE * abs(patched[0] - base[0]) for side in (base, patched))


@dataclass
class _Edits:
    """The kinds of file that the change edits."""

    tests: bool = False
    """A file that is named like a test, or the `main` of a program."""
    software: bool = False
    other_files: bool = False
    """Build files and data, which may give a test other arguments or input."""


def _edits(context: RunContext) -> _Edits:
    found = _Edits()
    with suppress(LabError):
        base, patched = (
            {name: context.source_layers(side, (name,))[0] / name for name in side.sources}
            for side in context.spec.sides
        )
        for old, new in ((base[name], patched[name]) for name in base.keys() & patched.keys()):
            for name in files_in(new) if old != new else ():
                if same_file(old / name, new / name) or name.endswith(_PROSE):
                    continue
                is_code = name.endswith((*SOURCES, *HEADERS, *SUFFIXES, ".py", ".pyx"))
                if is_test(name) or (is_code and _main_in(old / name) != _main_in(new / name)):
                    found.tests = True
                found.software |= is_code and not is_test(name)
                found.other_files |= not is_code
    return found


def _main_in(file: Path) -> list[bytes]:
    return _MAIN.findall(file.read_bytes()) if file.is_file() and not file.is_symlink() else []
