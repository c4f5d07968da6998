"""Run a suite to its end: list it, select, split it across cores, and carry on after a crash."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from threading import Lock

from lab.checks.kind import Cell
from lab.checks.suites.endings import (
    command_fault,
    fail_running,
    must_run_again,
    scratch_output,
    selected_cases,
)
from lab.checks.suites.findings import Fault, SuiteRun
from lab.checks.suites.following import SuiteFollower
from lab.checks.suites.parsing import Cases, ParsedRun, not_run
from lab.checks.suites.runner import PART, Command, Runner
from lab.checks.suites.splitting import split_cases
from lab.results.exit import Exit
from lab.results.model import Case

LONG_SUITE = 50
"""With fewer cases, a suite is split only if it asks to be."""
_MAX_CORES = 64
_SPLIT = "The suite was split across cores. If its tests need each other, set `split: false`."
_MOST_HANGS = 3
"""After so many, the suite's other cases are given up: each might hang too."""


@dataclass
class SuiteDriver:
    """Runs one suite in a cell, in as many commands as it takes, and gathers the cases."""

    cell: Cell
    runner: Runner
    cases: Cases = field(default_factory=Cases)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    crashed: set[str] = field(default_factory=set)
    parents: dict[str, str] = field(default_factory=dict)
    statuses: set[int] = field(default_factory=set)
    hangs: int = 0
    stopped: str | None = None
    """Why no further command may start."""
    is_fresh: bool = False
    """Its commands must not see what earlier ones left."""
    lock: Lock = field(default_factory=Lock)

    def run(self, split: bool | None) -> SuiteRun:
        earlier = self.cell.cases.finished_earlier
        listed = None if self._lists_later(split) and not earlier else self._list()
        if listed is None:
            return self._run_unlisted()
        selected = [
            name for name in listed if self.cell.cases.wants(name) or self.cell.cases.wants_part_of(name)
        ]
        if not selected:
            return SuiteRun(unselected=True)
        groups = self.cell.cases.in_order(selected)
        if split is False:
            groups = [selected]
        if not earlier and len(groups) == 1:
            return self._run_listed(listed, selected, split)
        again = replace(self, cases=Cases(self.cases), faults=[], notes=[], statuses=set())
        again.crashed, again.is_fresh = set(), self.cell.cases.has_budget
        parents = tuple(name + mark for name in selected if name in earlier for mark in "./")
        others = set(listed)
        self.cases.update({name: earlier[name] for name in selected if name in earlier})
        self.cases.update(
            {n: case for n, case in earlier.items() if n.startswith(parents) and n not in others}
        )
        with self.cell.cases.out_of_order():
            for group in takewhile(lambda _: not self.cell.cases.has_suspects, groups):
                self._run_cases(group, split, whole=False)
        run = self._result(selected)
        if must_run_again(run, self.cell, shares_files=split is False or self.runner.shares_files):
            return again._run_listed(listed, selected, split)
        return run

    def _run_listed(self, listed: list[str], selected: list[str], split: bool | None) -> SuiteRun:
        return self._result(self._run_cases(selected, split, whole=len(selected) == len(listed)))

    def _run_cases(self, selected: list[str], split: bool | None, *, whole: bool) -> list[str]:
        """Run the `selected` cases, by the user's own command if they are the `whole`. Return their names."""
        names = self._runnable(selected)
        parts = min(len(names), _MAX_CORES) if split or (split is None and len(names) >= LONG_SUITE) else 1
        with self.cell.spare_cores(max(0, parts - 1)) as spare:
            if spare and not self.runner.splits_itself:
                self._run_split(names, spare + 1)
            elif not whole:
                self._run_all(names, cores=spare + 1)
            else:
                selected = self._run_command(None, cores=spare + 1) or selected
                self._run_all(self._runnable(selected), fresh=True)
        if spare and _SPLIT not in self.notes and any(one.outcome == "failed" for one in self.cases.values()):
            self.notes.append(_SPLIT)
        return selected

    def _lists_later(self, split: bool | None) -> bool:
        """Whether to skip the listing. An emulated Python starts slowly, so list only if it helps."""
        if not self.runner.lists_first or self.cell.cases.narrowed or self.cell.cases.has_budget:
            return False
        with self.cell.spare_cores(0 if split is False else 1) as idle:
            return not idle

    def _list(self) -> list[str] | None:
        with scratch_output(self.cell) as output:
            command = self.runner.listing(output.parent)
            if command is None:
                return None
            self.cell.log("listing the suite's tests")
            exit = self._execute(command, output, True, None)
            parsed = self.runner.read(output, None)
            ran = parsed.running or (parsed.cases and not self.runner.lists_first)
            # A wrapper may ignore the option and run everything: there is no need to do that twice.
            if exit.stopped or (ran and not parsed.listed):
                self._record(parsed, exit, output, None, None)
                self.stopped = self.stopped or "the suite ended early"
                return None
        if ran or parsed.problem or not parsed.listed or not (exit.ok or parsed.shared):
            return None
        for name, case in parsed.cases.items():  # files that were skipped whole, or can't be imported
            if name in parsed.shared or self.cell.cases.wants(name):
                self.cases.add(case)
        return list(dict.fromkeys(parsed.listed))

    def _run_unlisted(self) -> SuiteRun:
        reported = [] if self.stopped else self._run_command(None)
        if reported:
            self._run_all(reported, fresh=True)
        elif not self.runner.lists_first and (self.cell.cases.narrowed or self.crashed):
            self.notes.append(
                "The lab could not list this suite, so it can't run a case alone or go on after a crash. "
                'Make `run` one command, or put "$@" where the test program takes options.'
            )
        # A crash may have kept a selected case from running, so it is shown even if it wasn't selected.
        names = [
            name for name in reported or self.cases if self.cell.cases.wants(name) or name in self.crashed
        ]
        if self.cases and not names and not self.faults:
            return SuiteRun(unselected=True)
        if self.cell.cases.narrowed:
            self.cases = Cases({name: self.cases[name] for name in names if name in self.cases})
        return self._result(names)

    def _runnable(self, names: Sequence[str]) -> list[str]:
        for name in names:
            if reason := self.runner.skip_reason(name):
                self.cases.add(Case(name=name, outcome="skipped", reason=reason))
        return [name for name in names if name not in self.cases]

    def _run_command(self, names: list[str] | None, *, cores: int = 1, fresh: bool = False) -> list[str]:
        """Run `names`, or for None the user's command as it is. Return the tests that the runner listed."""
        with scratch_output(self.cell) as output:
            follower = SuiteFollower(self.cell, lambda out: self.runner.read_so_far(output, names, out))
            exit = self._execute(self.runner.command(names, output.parent, cores), output, fresh, follower)
            parsed = self.runner.read(output, names)
            self._record(parsed, exit, output, None if names is None else set(names), follower.hung)
        return list(dict.fromkeys(parsed.listed)) if self.runner.lists_first else []

    def _run_split(self, names: list[str], parts: int) -> None:
        shares = split_cases(names, parts, self.cell.cases.last_times())
        self.cell.log(f"splitting {len(names)} cases across {parts} cores")
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(lambda share: self._run_all(share, fresh=True), shares))

    def _run_all(self, names: Sequence[str], *, cores: int = 1, fresh: bool = False) -> None:
        """Run those of `names` that have no result yet, for as long as each command brings a new one."""
        for batch in _batches([name for name in names if name not in self.cases], self.runner.batch_size):
            while batch and not self.stopped:
                self._run_command(batch, cores=cores, fresh=fresh)
                left = [name for name in batch if name not in self.cases]
                batch, fresh = left if len(left) < len(batch) else [], True

    def _execute(self, command: Command, output: Path, fresh: bool, follower: SuiteFollower | None) -> Exit:
        inputs, fresh = {**command.inputs, PART: output.parent}, fresh or self.is_fresh
        return self.cell.run(
            command.script, env=command.env, inputs=inputs, output=output, fresh=fresh, follower=follower
        )

    def _record(
        self, parsed: ParsedRun, exit: Exit, output: Path, asked: set[str] | None, hung: str | None
    ) -> None:
        fault, crashed = command_fault(parsed, exit, output), fail_running(parsed, exit, hung)
        kept = (
            case
            for name, case in parsed.cases.items()
            if asked is None or parsed.parents.get(name, name) in asked or name in parsed.shared
        )
        with self.lock:
            for case in kept:
                self.cases.add(case)
            self.parents |= parsed.parents
            self.cell.cases.so_far(None, self.cases.values())
            if fault:
                self.faults.append(fault)
            self.statuses.add(exit.status)
            self.crashed.update(crashed)
            self.hangs += hung is not None
            if exit.stopped and (hung is None or self.hangs >= _MOST_HANGS):
                self.stopped = self.stopped or exit.reason

    def _result(self, names: Sequence[str]) -> SuiteRun:
        """Return the cases in the suite's own order, however it was split."""
        why = self.stopped or "the suite never reached it"
        cases = [self.cases.pop(name) if name in self.cases else not_run(name, why) for name in names]
        return SuiteRun(
            cases=selected_cases([*cases, *self.cases.values()], self.parents, self.cell),
            faults=tuple(self.faults),
            statuses=frozenset(self.statuses - {0}),
            notes=tuple(self.notes),
        )


def _batches(names: list[str], size: int) -> Iterator[list[str]]:
    start = used = 0
    for index, name in enumerate(names):
        used += len(name) + 1
        if used > size and index > start:
            yield names[start:index]
            start, used = index, len(name) + 1
    yield names[start:]
