"""Run a suite to its end: list it, select, split it across cores, and carry on after a crash."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from lab.checks.kind import Cell
from lab.checks.suite_judgement import Fault, SuiteRun, fault_of
from lab.checks.suites.reading import Cases, Reading, failure
from lab.checks.suites.runner import PART, Command, Runner
from lab.results.exit import Exit
from lab.results.model import Case

LONG_SUITE = 50
"""With fewer cases, a suite is split only if it asks to be."""
_MAX_CORES = 64
_STRIPE = 16
"""Neighbours stay together, since they share fixtures; stripes are dealt round, since they cost alike."""


def drive(cell: Cell, runner: Runner, split: bool | None) -> SuiteRun:
    return _Drive(cell, runner).run(split)


@contextmanager
def scratch_output(cell: Cell) -> Iterator[Path]:
    """A file for a command's output, in a folder of its own. It goes, since the log has the text."""
    with tempfile.TemporaryDirectory(prefix="part-", dir=cell.folder) as folder:
        Path(folder).chmod(0o755)
        output = Path(folder, "output")
        output.touch()
        yield output


@dataclass
class _Drive:
    cell: Cell
    runner: Runner
    cases: Cases = field(default_factory=Cases)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    crashed: set[str] = field(default_factory=set)
    statuses: set[int] = field(default_factory=set)
    stopped: str | None = None
    """Why no further command may start."""
    lock: Lock = field(default_factory=Lock)

    def run(self, split: bool | None) -> SuiteRun:
        listed = None if self._lists_later(split) else self._list()
        if listed is None:
            return self._run_unlisted()
        selected = [name for name in listed if self.cell.wants(name)]
        if not selected:
            return SuiteRun(unselected=True)
        names = self._runnable(selected)
        parts = min(len(names), _MAX_CORES) if split or (split is None and len(names) >= LONG_SUITE) else 1
        with self.cell.spare_cores(max(0, parts - 1)) as spare:
            if spare and not self.runner.splits_itself:
                self._run_split(names, spare + 1)
            elif len(selected) < len(listed):
                self._run_all(names, cores=spare + 1)
            else:
                selected = self._run_whole(cores=spare + 1) or selected
                self._run_all(self._runnable(selected), fresh=True)
        if spare and any(case.outcome == "failed" for case in self.cases.values()):
            self.notes.append(
                "The suite was split across cores. If its tests need each other, set `split: false`."
            )
        return self._result(selected)

    def _lists_later(self, split: bool | None) -> bool:
        """Starting an emulated Python is slow, so don't list first unless the list can be used."""
        if not self.runner.announces or self.cell.narrowed:
            return False
        with self.cell.spare_cores(0 if split is False else 1) as idle:
            return not idle

    def _list(self) -> list[str] | None:
        with scratch_output(self.cell) as output:
            command = self.runner.listing(output.parent)
            if command is None:
                return None
            self.cell.log("listing the suite's tests")
            exit = self._execute(command, output, fresh=True)
            reading = self.runner.read(output, None)
            ran = reading.running or (reading.cases and not self.runner.announces)
            # A wrapper may ignore the option and run everything: there is no need to do that twice.
            if exit.stopped or (ran and not reading.listed):
                self._record(reading, exit, output, None)
                self.stopped = self.stopped or "the suite ended early"
                return None
        if ran or reading.flaw or not reading.listed or not (exit.ok or reading.shared):
            return None
        for name, case in reading.cases.items():  # files that were skipped whole, or can't be imported
            if name in reading.shared or self.cell.wants(name):
                self.cases.add(case)
        return list(dict.fromkeys(reading.listed))

    def _run_unlisted(self) -> SuiteRun:
        announced = [] if self.stopped else self._run_whole(cores=1)
        if announced:
            self._run_all(announced, fresh=True)
        elif not self.runner.announces and (self.cell.narrowed or self.crashed):
            self.notes.append(
                "The lab could not list this suite, so it can't run a case alone or go on after a crash. "
                'Make `run` one command, or put "$@" where the test program takes options.'
            )
        # A crash may have kept a selected case from running, so it is shown even if it wasn't selected.
        names = [name for name in announced or self.cases if self.cell.wants(name) or name in self.crashed]
        if self.cases and not names and not self.faults:
            return SuiteRun(unselected=True)
        if self.cell.narrowed:
            self.cases = Cases({name: self.cases[name] for name in names if name in self.cases})
        return self._result(names)

    def _runnable(self, names: Sequence[str]) -> list[str]:
        for name in names:
            if reason := self.runner.passed_over(name):
                self.cases.add(Case(name=name, outcome="skipped", reason=reason))
        return [name for name in names if name not in self.cases]

    def _run_whole(self, *, cores: int) -> list[str]:
        """Run the user's command as it is. Gives the tests that the runner announced."""
        with scratch_output(self.cell) as output:
            exit = self._execute(self.runner.command(None, output.parent, cores), output, fresh=False)
            reading = self.runner.read(output, None)
            self._record(reading, exit, output, None)
        return list(dict.fromkeys(reading.listed)) if self.runner.announces else []

    def _run_split(self, names: list[str], parts: int) -> None:
        stripe = max(1, min(_STRIPE, len(names) // (2 * parts)))
        shares: list[list[str]] = [[] for _ in range(parts)]
        for index, name in enumerate(names):
            shares[index // stripe % parts].append(name)
        self.cell.log(f"splitting {len(names)} cases across {parts} cores")
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(lambda share: self._run_all(share, fresh=True), shares))

    def _run_all(self, names: Sequence[str], *, cores: int = 1, fresh: bool = False) -> None:
        """Run those of `names` that have no result yet, for as long as each command brings a new one."""
        for batch in _batches([name for name in names if name not in self.cases], self.runner.batch_size):
            while batch and not self.stopped:
                with scratch_output(self.cell) as output:
                    exit = self._execute(
                        self.runner.command(batch, output.parent, cores), output, fresh=fresh
                    )
                    self._record(self.runner.read(output, batch), exit, output, set(batch))
                left = [name for name in batch if name not in self.cases]
                batch, fresh = left if len(left) < len(batch) else [], True

    def _execute(self, command: Command, output: Path, *, fresh: bool) -> Exit:
        inputs = {**command.inputs, PART: output.parent}
        return self.cell.run(command.script, env=command.env, inputs=inputs, output=output, fresh=fresh)

    def _record(self, reading: Reading, exit: Exit, output: Path, asked: set[str] | None) -> None:
        fault = fault_of(reading, exit, output)
        ending = (
            exit.reason if exit.stopped or exit.signal else f"ended the process with status {exit.status}"
        )
        for name, printed in reading.running.items():
            reading.cases.pop(name, None)
            reading.cases.add(
                failure(name, printed, reason=ending, signal=None if exit.stopped else exit.signal)
            )
        with self.lock:
            for name, case in reading.cases.items():
                if asked is None or name in asked or name in reading.shared:
                    self.cases.add(case)
            if fault:
                self.faults.append(fault)
            self.statuses.add(exit.status)
            self.crashed.update(reading.running)
            self.stopped = self.stopped or (exit.reason if exit.stopped else None)
            self.cell.progress(f"{len(self.cases)} cases")

    def _result(self, names: Sequence[str]) -> SuiteRun:
        """The cases in the suite's own order, however it was split."""
        lost = f"not run: {self.stopped or 'the suite never reached it'}"
        not_run = sum(name not in self.cases for name in names)
        cases = [
            self.cases.pop(name) if name in self.cases else Case(name=name, outcome="skipped", reason=lost)
            for name in names
        ]
        return SuiteRun(
            cases=(*cases, *self.cases.values()),
            faults=tuple(self.faults),
            statuses=frozenset(self.statuses - {0}),
            not_run=not_run,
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
