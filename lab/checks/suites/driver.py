"""Run a suite to its end: list it, select, split it across cores, and carry on after a crash."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from lab.checks.kind import Cell
from lab.checks.suites import automake
from lab.checks.suites.findings import Fault, SuiteRun
from lab.checks.suites.junit import read_junit
from lab.checks.suites.make import HOOK, HOOK_ENV, read_make
from lab.checks.suites.parsing import Cases, ParsedRun, failure, lines
from lab.checks.suites.runner import PART, Command, Runner
from lab.checks.suites.splitting import split_cases
from lab.checks.suites.tap import read_tap
from lab.logs.excerpt import find_excerpt
from lab.results.exit import Exit
from lab.results.model import Case

LONG_SUITE = 50
"""With fewer cases, a suite is split only if it asks to be."""
_MAX_CORES = 64


def run_once(cell: Cell, script: str, format: str, report: str | None) -> SuiteRun:
    """Run a suite whole, in a format that gives no way to ask for one test."""
    pattern = {"junit": report or "$OUT/*.xml", "automake": "**/*.trs"}.get(format)
    with _scratch_output(cell) as output:
        stdout = output.with_name("stdout")
        stdout.touch()
        # A report that the build left behind says nothing of this CPU.
        stale = _modified(cell.find(pattern)) if pattern else set()
        if format == "make":
            exit = cell.run(script, env=HOOK_ENV, inputs={"make": HOOK}, output=output)
        else:
            exit = cell.run(script, stdout=stdout, output=output)
        found = cell.find(pattern) if pattern else {}
        reports = {name: found[name] for name, _ in sorted(_modified(found) - stale)}
        if format == "tap":
            parsed = read_tap(lines(stdout))
        elif format == "make":
            parsed = read_make(lines(output))
        elif format == "automake" and reports:
            parsed = automake.read_results(reports, cell.find("**/*.log"))
        elif format == "automake":
            parsed = automake.read_printed(lines(output), passed=exit.ok)
        else:
            if not reports and report is None and next(filter(None, lines(stdout)), "").startswith("<"):
                reports = {"standard output": stdout}
            parsed = read_junit(reports) if reports else ParsedRun(problem=f"wrote no report to {pattern}")
        fault = _command_fault(parsed, exit, output)
    cases = tuple(case for case in parsed.cases.values() if cell.wants(case.name))
    return SuiteRun(
        cases=cases,
        faults=(fault,) if fault else (),
        statuses=frozenset({exit.status} - {0}),
        unselected=not (cases or fault),
    )


def _modified(files: dict[str, Path]) -> set[tuple[str, int]]:
    return {(name, path.stat().st_mtime_ns) for name, path in files.items()}


def _command_fault(parsed: ParsedRun, exit: Exit, output: Path) -> Fault | None:
    """Return the failure of a command that none of its cases accounts for, if there is one."""
    if parsed.running:
        return None
    explained = any(case.outcome in ("failed", "error") for case in parsed.cases.values())
    status = f" ({exit.reason})" if exit.reason else ""
    if parsed.problem:
        reason = f"the suite {parsed.problem}{status}"
    elif not parsed.cases and not parsed.listed:
        reason = f"the suite found no test{status}"
    elif exit.signal or exit.stopped:
        reason = f"the suite's command failed outside its cases{status}"
    elif not exit.ok and not explained:
        reason = f"the suite's command failed, though no case did{status}"
    else:
        return None
    excerpt = find_excerpt(output)
    idle = (exit.ok or (parsed.idle and not exit.signal and not exit.stopped)) and not parsed.cases
    return Fault(reason, exit.signal or (None if exit.ok else excerpt.signal), excerpt, idle)


@contextmanager
def _scratch_output(cell: Cell) -> Iterator[Path]:
    """Give a temporary file for a command's output, in a folder of its own. The log keeps the text."""
    with tempfile.TemporaryDirectory(prefix="part-", dir=cell.folder) as folder:
        Path(folder).chmod(0o755)
        output = Path(folder, "output")
        output.touch()
        yield output


@dataclass
class SuiteDriver:
    """Runs one suite in a cell, in as many commands as it takes, and gathers the cases."""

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
                selected = self._run_command(None, cores=spare + 1) or selected
                self._run_all(self._runnable(selected), fresh=True)
        if spare and any(case.outcome == "failed" for case in self.cases.values()):
            self.notes.append(
                "The suite was split across cores. If its tests need each other, set `split: false`."
            )
        return self._result(selected)

    def _lists_later(self, split: bool | None) -> bool:
        """Whether to skip the listing. An emulated Python starts slowly, so list only if it helps."""
        if not self.runner.lists_first or self.cell.narrowed:
            return False
        with self.cell.spare_cores(0 if split is False else 1) as idle:
            return not idle

    def _list(self) -> list[str] | None:
        with _scratch_output(self.cell) as output:
            command = self.runner.listing(output.parent)
            if command is None:
                return None
            self.cell.log("listing the suite's tests")
            exit = self._execute(command, output, fresh=True)
            parsed = self.runner.read(output, None)
            ran = parsed.running or (parsed.cases and not self.runner.lists_first)
            # A wrapper may ignore the option and run everything: there is no need to do that twice.
            if exit.stopped or (ran and not parsed.listed):
                self._record(parsed, exit, output, None)
                self.stopped = self.stopped or "the suite ended early"
                return None
        if ran or parsed.problem or not parsed.listed or not (exit.ok or parsed.shared):
            return None
        for name, case in parsed.cases.items():  # files that were skipped whole, or can't be imported
            if name in parsed.shared or self.cell.wants(name):
                self.cases.add(case)
        return list(dict.fromkeys(parsed.listed))

    def _run_unlisted(self) -> SuiteRun:
        reported = [] if self.stopped else self._run_command(None)
        if reported:
            self._run_all(reported, fresh=True)
        elif not self.runner.lists_first and (self.cell.narrowed or self.crashed):
            self.notes.append(
                "The lab could not list this suite, so it can't run a case alone or go on after a crash. "
                'Make `run` one command, or put "$@" where the test program takes options.'
            )
        # A crash may have kept a selected case from running, so it is shown even if it wasn't selected.
        names = [name for name in reported or self.cases if self.cell.wants(name) or name in self.crashed]
        if self.cases and not names and not self.faults:
            return SuiteRun(unselected=True)
        if self.cell.narrowed:
            self.cases = Cases({name: self.cases[name] for name in names if name in self.cases})
        return self._result(names)

    def _runnable(self, names: Sequence[str]) -> list[str]:
        for name in names:
            if reason := self.runner.skip_reason(name):
                self.cases.add(Case(name=name, outcome="skipped", reason=reason))
        return [name for name in names if name not in self.cases]

    def _run_command(self, names: list[str] | None, *, cores: int = 1, fresh: bool = False) -> list[str]:
        """Run `names`, or for None the user's command as it is. Return the tests that the runner listed."""
        with _scratch_output(self.cell) as output:
            exit = self._execute(self.runner.command(names, output.parent, cores), output, fresh=fresh)
            parsed = self.runner.read(output, names)
            self._record(parsed, exit, output, None if names is None else set(names))
        return list(dict.fromkeys(parsed.listed)) if self.runner.lists_first else []

    def _run_split(self, names: list[str], parts: int) -> None:
        shares = split_cases(names, parts, self.cell.last_times())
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

    def _execute(self, command: Command, output: Path, *, fresh: bool) -> Exit:
        inputs = {**command.inputs, PART: output.parent}
        return self.cell.run(command.script, env=command.env, inputs=inputs, output=output, fresh=fresh)

    def _record(self, parsed: ParsedRun, exit: Exit, output: Path, asked: set[str] | None) -> None:
        fault = _command_fault(parsed, exit, output)
        killed = exit.stopped or exit.signal
        reason = exit.reason if killed else f"ended the process with status {exit.status}"
        signal = None if exit.stopped else exit.signal
        for name, printed in parsed.running.items():
            parsed.cases.pop(name, None)
            parsed.cases.add(failure(name, printed, reason=reason, signal=signal))
        with self.lock:
            for name, case in parsed.cases.items():
                if asked is None or name in asked or name in parsed.shared:
                    self.cases.add(case)
            if fault:
                self.faults.append(fault)
            self.statuses.add(exit.status)
            self.crashed.update(parsed.running)
            self.stopped = self.stopped or (exit.reason if exit.stopped else None)
            self.cell.progress(f"{len(self.cases)} cases")

    def _result(self, names: Sequence[str]) -> SuiteRun:
        """Return the cases in the suite's own order, however it was split."""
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
