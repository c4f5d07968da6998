"""Add its profile to a check's record, and find what the change does to its work."""

import re
from collections.abc import Callable, Iterator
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
from lab.results.model import CheckResult, WorkChange
from lab.results.work import vector_change, work_change
from lab.sources.trees import same_file
from lab.system.files import files_in
from lab.toolchains.commands import SOURCES

_MOST_FUNCTIONS, _MOST_CHANGES = 30, 10
_NOISE = 0.1
"""A side's runs may differ by this share of what the sides differ by."""
_QUICK, _RERUNS_IF_QUICK, _RERUNS = 2.0, 4, 2
_MAIN = re.compile(rb"(?s)\bmain\s*\(.*?(?:\n\}|\Z)")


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
        tests = [test for test in new.tests if test in old.tests and self._is_alike(test)]
        found = list(filter(None, map(self._change, tests)))
        if not found and self._is_alike(None):
            found = list(filter(None, [self._change(None)]))
        found = sorted(found, key=lambda one: one.before - one.after)
        # The rest are likely to have the same causes.
        found = list({one.function: one for one in reversed(found)}.values())[-_MOST_CHANGES:][::-1]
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
        is_whole = not any(case.same_as for side in (self.base, self.patched) for case in side.cases)
        return base == patched and is_whole and self.base.outcome == self.patched.outcome == "passed"

    def _change(self, test: str | None) -> WorkChange | None:
        old, new = (profile.of(test) for profile in self.profiles)
        if not (found := work_change(test, old, new)):
            return None
        edited = self.context.memo.get("edited tests", partial(_edited_tests, self.context))
        # What is in no program's symbols, as a script or a header, may belong to any test.
        is_edited = edited - self.profiles[1].sources(None) or edited & self.profiles[1].sources(test)
        return vector_change(test, old, new) if is_edited else found


def _is_steady(change: WorkChange, runs: list[tuple[Profile, Profile]]) -> bool:
    if change.ratio is None:
        return vector_change(change.test, *(profile.of(change.test) for profile in runs[-1])) == change
    sides = ([profile.total(change.test) for profile in side] for side in zip(*runs, strict=True))
    return all(max(totals) - min(totals) <= _NOISE * abs(change.after - change.before) for totals in sides)


def _edited_tests(context: RunContext) -> set[str]:
    """Return the names of the files by whose change a test may ask for other work."""
    with suppress(LabError):
        base, patched = (
            {name: context.source_layers(side, (name,))[0] / name for name in side.sources}
            for side in context.spec.sides
        )
        return {file for name in base.keys() & patched.keys() for file in _edited(base[name], patched[name])}
    return set()


def _edited(old: Path, new: Path) -> Iterator[str]:
    for name, entry in files_in(new).items() if old != new else ():
        if same_file(old / name, new / name) or entry.is_symlink():
            continue
        if is_test(name):
            yield entry.name
        elif name.endswith(SOURCES) and (old / name).is_file() and not (old / name).is_symlink():
            before, after = (_MAIN.findall((top / name).read_bytes()) for top in (old, new))
            yield from [entry.name] * (before != after)
