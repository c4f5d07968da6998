"""Run a suite whole, in one of the formats that give no way to ask for one test."""

import glob
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import ClassVar

from lab.checks.kind import Cell
from lab.checks.suites import automake, frameworks, make, meson
from lab.checks.suites.endings import (
    command_fault,
    fail_running,
    must_run_again,
    scratch_output,
    selected_cases,
)
from lab.checks.suites.findings import SuiteRun
from lab.checks.suites.following import SuiteFollower
from lab.checks.suites.junit import read_junit
from lab.checks.suites.parsing import ParsedRun, lines, not_run
from lab.checks.suites.runner import PART, Command, takes_options, with_options
from lab.checks.suites.tap import read_tap
from lab.logs.requests import lines_for
from lab.results.exit import Exit
from lab.results.model import Case, Symptoms
from lab.toolchains.time_limits import SLOWDOWN

_MESONS_JUNIT = re.compile(r"(.*meson-logs/[^/]*)\.junit\.xml")


def run_whole(cell: Cell, script: str, format: str, report: str | None, split: bool | None) -> SuiteRun:
    if format == "junit" and (mesons := _MESONS_JUNIT.fullmatch(report or "")):
        format, report = "meson", f"{mesons[1]}.json"
    kind = _FORMATS[format]
    earlier = cell.cases.finished_earlier if kind.resumes else {}
    spared = {name: Case(name=name, outcome="passed") for name in cell.cases.spared if kind.resumes}
    with scratch_output(cell) as output, cell.cases.out_of_order() if earlier else nullcontext():
        run = kind(cell, script, report, output, earlier or spared).run()
    if earlier and must_run_again(run, cell, shares_files=split is False or kind.shares_files):
        with scratch_output(cell) as output:
            return kind(cell, script, report, output, {}).run(fresh=True)
    return run


@dataclass
class _Suite(ABC):
    """One run of a suite's command."""

    cell: Cell
    script: str
    report: str | None
    output: Path
    earlier: Mapping[str, Case]
    """The cases that are not to be run again."""

    resumes: ClassVar[bool] = False
    shares_files: ClassVar[bool] = False
    """Whether it is usual for a test to read what an earlier one wrote."""
    from_stdout: ClassVar[bool] = False
    """Whether it reads standard output alone, so that a case's own standard error is not known."""

    @property
    def stdout(self) -> Path:
        return self.output.with_name("stdout")

    @property
    def pattern(self) -> str | None:
        """The glob of the reports that the command writes."""
        return None

    def command(self) -> Command:
        return Command(self.script)

    def read_so_far(self) -> ParsedRun:
        return ParsedRun()

    @abstractmethod
    def read(self, reports: dict[str, Path], exit: Exit) -> ParsedRun: ...

    def knows_all_tests(self) -> bool:
        """Return whether a failure outside the cases still leaves it clear which tests did not start."""
        return True

    def run(self, *, fresh: bool = False) -> SuiteRun:
        cell, command = self.cell, self.command()
        self.stdout.touch()
        # A report that the build left behind says nothing of this CPU.
        stale = _modified(cell.find(self.pattern)) if self.pattern else set()
        follower = SuiteFollower(cell, lambda _: self._with_earlier(self.read_so_far()))
        exit = cell.run(
            command.script,
            env=command.env,
            inputs=command.inputs,
            stdout=self.stdout if self.from_stdout else None,
            output=self.output,
            fresh=fresh and not self.pattern,
            follower=follower,
        )
        found = cell.find(self.pattern) if self.pattern else {}
        reports = {name: found[name] for name, _ in sorted(_modified(found) - stale)}
        parsed = self._with_earlier(self.read(reports, exit))
        if (fault := command_fault(parsed, exit, self.output)) and not self.knows_all_tests():
            fault = replace(fault, cut_short=True)
        fail_running(parsed, exit, follower.hung)
        for name in parsed.running.keys() - parsed.cases.keys():
            parsed.cases.add(not_run(name, "it was stopped with a case that hung"))
        wanted = [
            case
            for case in parsed.cases.values()
            if case.name in parsed.parents or cell.cases.wants(case.name)
        ]
        selected = list(selected_cases(wanted, parsed.parents, cell))
        cases = _with_requests(selected, exit) if self.from_stdout else tuple(selected)
        cell.cases.so_far(None, [*parsed.cases.values(), *cases])
        return SuiteRun(
            cases=cases,
            faults=(fault,) if fault else (),
            statuses=frozenset({exit.status} - {0}),
            unselected=not (cases or fault),
        )

    def _with_earlier(self, parsed: ParsedRun) -> ParsedRun:
        parsed.cases.update(self.earlier)
        return parsed

    def _hooked(self, targets: str, hook: str) -> Command:
        """Return the command with one of make's hooks, and tell that which cases to pass over."""
        for outcome, is_failed in (("passed", False), ("failed", True)):
            names = (name for name, case in self.earlier.items() if (case.outcome != "passed") == is_failed)
            self.output.with_name(outcome).write_text(
                "".join(f"{name}\n" for name in names), encoding="utf-8"
            )
        globs = "".join(f"{glob}\n" for glob in self.cell.cases.skipped)
        self.output.with_name("skipped").write_text(globs, encoding="utf-8")
        inputs = {"make": make.HOOK, "frameworks": frameworks.HOOK, PART: self.output.parent}
        return Command(self.script, make.hook_env(targets, hook), inputs)


def _modified(files: dict[str, Path]) -> set[tuple[str, int]]:
    return {(name, path.stat().st_mtime_ns) for name, path in files.items()}


def _with_requests(cases: list[Case], exit: Exit) -> tuple[Case, ...]:
    """Add what the command asked of the emulator to the output of its failed case, if there is just one."""
    if not (exit.requests or exit.sought) or sum(case.outcome == "failed" for case in cases) != 1:
        return tuple(cases)
    said = (Symptoms("\n".join(lines_for(exit.requests, exit.sought))),)
    return tuple(replace(case, symptoms=said) if case.outcome == "failed" else case for case in cases)


class _Tap(_Suite):
    from_stdout = True

    def read_so_far(self) -> ParsedRun:
        return read_tap(lines(self.stdout))

    def read(self, reports: dict[str, Path], exit: Exit) -> ParsedRun:
        return self.read_so_far()


class _Junit(_Suite):
    from_stdout = True

    @property
    def pattern(self) -> str:
        return self.report or "$OUT/*.xml"

    def read(self, reports: dict[str, Path], exit: Exit) -> ParsedRun:
        if not reports and self.report is None and next(filter(None, lines(self.stdout)), "").startswith("<"):
            reports = {"standard output": self.stdout}
        return read_junit(reports) if reports else ParsedRun(problem=f"wrote no report to {self.pattern}")

    def knows_all_tests(self) -> bool:
        return False


class _Make(_Suite):
    resumes = shares_files = True

    def command(self) -> Command:
        if self.cell.cases.has_budget:  # There may be no time to ask later.
            self._list(self._recipe_lines)
        return self._hooked("%", "recipe.sh")

    def read_so_far(self) -> ParsedRun:
        parsed = make.read_make(lines(self.output))
        # Make keeps its own order, but the report can name what a budget left out.
        if self.cell.cases.has_budget:
            self._list([*parsed.cases, *parsed.running, *self._not_started(parsed)])
        return parsed

    def _list(self, names: list[str]) -> None:
        self.cell.cases.in_order(names, are_all=self._is_one_case_a_line)

    @cached_property
    def _is_one_case_a_line(self) -> bool:
        return make.is_one_case_a_line(self._dry_run)

    def read(self, reports: dict[str, Path], exit: Exit) -> ParsedRun:
        parsed = make.read_make(lines(self.output))
        # Make gives up on a recipe at its first failure, and on all that depends on it.
        for name in self._not_started(parsed) if parsed.cases and not exit.ok else ():
            parsed.cases.add(not_run(name, "make stopped before it"))
        return parsed

    @cached_property
    def _dry_run(self) -> str:
        return self.cell.ask(f"export MAKEFLAGS=nk; {self.script}", fresh=True).replace("\\\n", " ")

    @cached_property
    def _recipe_lines(self) -> list[str]:
        return make.read_dry_run(self._dry_run)

    def _not_started(self, parsed: ParsedRun) -> list[str]:
        started = [re.sub(r" \(in [^()]*\)(?=(?: #\d+)?$)", "", line) for line in parsed.listed]
        # A line may differ from one run to the next, so the count tells whether any is new.
        listed = self._recipe_lines if len(self._recipe_lines) > len(started) else []
        return [name for name in listed if name not in started]


@dataclass
class _Automake(_Suite):
    ended: ParsedRun = field(default_factory=ParsedRun)
    resumes = True

    @property
    def pattern(self) -> str:
        return "**/*.trs"

    def command(self) -> Command:
        return self._hooked("%.log", "test.sh $@")

    def read_so_far(self) -> ParsedRun:
        ended, running = automake.read_events(lines(self.output))
        if not (ended or running):
            return automake.read_printed(lines(self.output), passed=False)
        for path in (path for path in ended if path.removeprefix("/build/") not in self.ended.cases):
            files = (self.cell.find(glob.escape(path + ending)) for ending in (".trs", ".log"))
            self.ended.cases.update(automake.read_results(*files).cases)
        return self._timed(self.ended, ended, running)

    def read(self, reports: dict[str, Path], exit: Exit) -> ParsedRun:
        ended, running = automake.read_events(lines(self.output))
        if not (reports or running):
            return automake.read_printed(lines(self.output), passed=exit.ok)
        return self._timed(automake.read_results(reports, self.cell.find("**/*.log")), ended, running)

    def _timed(self, parsed: ParsedRun, ended: dict[str, float | None], running: list[str]) -> ParsedRun:
        for path, seconds in ended.items():
            if case := parsed.cases.get(path.removeprefix("/build/")):
                parsed.cases[case.name] = replace(case, seconds=seconds)
        parsed.running = {path.removeprefix("/build/"): "" for path in running}
        return parsed

    def knows_all_tests(self) -> bool:
        return False


@dataclass
class _Meson(_Suite):
    resumes = True

    def __post_init__(self) -> None:
        build = PurePosixPath(self.pattern).parents[1:2]
        self._tests = meson.Tests(
            self.cell.find(str(PurePosixPath(*build, "meson-info/intro-tests.json"))).values()
        )

    @property
    def pattern(self) -> str:
        return self.report or "meson-logs/testlog*.json"

    def command(self) -> Command:
        if not (takes_options(self.script) and re.search(r"\bmeson\b", self.script)):
            self.earlier = {}
            return Command(self.script)
        options = ["--verbose"]
        if self.cell.emulated and not re.search(r" (?:-t|--timeout-multiplier)\b", self.script):
            options += ["--timeout-multiplier", str(SLOWDOWN)]
        inputs = {"frameworks": frameworks.HOOK, PART: self.output.parent}
        if not re.search("--(?:wrap|setup|gdb)", self.script):
            wrapper = [frameworks.LAUNCH] if frameworks.with_cases(self._tests.programs, self.cell) else []
            if self.cell.emulated:
                self.output.with_name("commands").write_text(self._tests.commands, encoding="utf-8")
                wrapper.insert(0, "sh /lab/in/frameworks/name.sh")
            options += ["--wrapper", " ".join(wrapper)] if wrapper else []
        return Command(with_options(self.script, [*options, *self._left()]), inputs=inputs)

    def _left(self) -> list[str]:
        """Return the arguments that select the tests which are not skipped, and not finished yet."""
        is_whole = not (self.earlier or self.cell.cases.skipped)
        if is_whole and not self.cell.cases.has_budget:
            return []
        listed = self.cell.ask(with_options(self.script, ["--list"])).splitlines()
        counts = Counter(test for test in map(self._tests.shown_as, listed) if test.project)
        if counts:  # Meson keeps its own order, but the report can name what a budget left out.
            self.cell.cases.in_order([test.case for test in counts if self.cell.cases.wants(test.case)])
        if is_whole:
            return []
        left = [test for test, count in counts.items() if count > 1 or test.case not in self.earlier]
        left = [test for test in left if not self.cell.cases.skips(test.case)]
        return [glob.escape(f"{test.project}:{test.name}") for test in left]

    def read_so_far(self) -> ParsedRun:
        return meson.read_console(lines(self.output), self._tests)

    def read(self, reports: dict[str, Path], exit: Exit) -> ParsedRun:
        if exit.stopped:
            return self.read_so_far()
        if not reports:
            return ParsedRun(problem=f"wrote no report to {self.pattern}")
        return meson.read_logs(list(reports.values()), self._tests)


_FORMATS: dict[str, type[_Suite]] = {
    "tap": _Tap,
    "junit": _Junit,
    "make": _Make,
    "automake": _Automake,
    "meson": _Meson,
}
