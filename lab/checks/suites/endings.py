"""What the way in which a suite's command ended says of its cases."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lab.checks.kind import Cell
from lab.checks.suites.findings import Fault, SuiteRun
from lab.checks.suites.parsing import SUBTEST_FAILED, ParsedRun, failure
from lab.logs.excerpt import find_excerpt
from lab.results.exit import Exit
from lab.results.model import Case


@contextmanager
def scratch_output(cell: Cell) -> Iterator[Path]:
    """Give a temporary file for a command's output, in a folder of its own. The log keeps the text."""
    with tempfile.TemporaryDirectory(prefix="part-", dir=cell.folder) as folder:
        Path(folder).chmod(0o755)
        output = Path(folder, "output")
        output.touch()
        yield output


def fail_running(parsed: ParsedRun, exit: Exit, hung: str | None) -> list[str]:
    """Fail the cases that never ended, and return their names. Of several, only the one that `hung` fails."""
    killed = exit.stopped or exit.signal
    ending = exit.reason if killed else f"ended the process with status {exit.status}"
    reason = ending if exit.stopped else None
    names = [name for name in parsed.running if hung in (None, name)]
    for name in names:
        parsed.cases.pop(name, None)
        signal = None if exit.stopped else exit.signal
        parsed.cases.add(failure(name, parsed.running[name], reason=reason, ending=ending, signal=signal))
    return names


def command_fault(parsed: ParsedRun, exit: Exit, output: Path) -> Fault | None:
    """Return the failure of a command that none of its cases accounts for, if there is one."""
    if parsed.running:
        return None
    explained = any(case.outcome == "failed" for case in parsed.cases.values())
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
    cut_short = bool(parsed.problem or exit.stopped or not parsed.cases)
    return Fault(reason, exit.signal or (None if exit.ok else excerpt.signal), excerpt, idle, cut_short)


def must_run_again(run: SuiteRun, cell: Cell, *, shares_files: bool) -> bool:
    """Return whether a resumed or reordered suite has a failure that its order may explain."""
    if any(case.same_as for case in cell.cases.finished_earlier.values()):
        return False  # The executor then runs it all, in a new cell.
    if cell.cases.has_budget:
        found = bool(run.faults) or cell.cases.has_suspects
    else:
        failed = (case.name for case in run.cases if case.outcome == "failed")
        found = shares_files and bool(
            run.faults or any(name not in cell.cases.finished_earlier for name in failed)
        )
    if found:
        cell.log("a case may have failed for want of an earlier one, so all run again, in order")
    return found


def selected_cases(cases: list[Case], parents: Mapping[str, str], cell: Cell) -> tuple[Case, ...]:
    """Leave out the subtests that are not selected, and a test that has failed only by those."""
    kept = {
        name
        for name, parent in parents.items()
        if cell.cases.wants(name) or (cell.cases.wants(parent) and not cell.cases.skips(name))
    }
    failed = [case.name for case in cases if case.outcome == "failed" and case.name in parents]
    excused = {parents[name] for name in failed} - {parents[name] for name in failed if name in kept}
    return tuple(
        case
        for case in cases
        if (case.name in kept or case.name not in parents)
        and not (case.name in excused and case.reason == SUBTEST_FAILED)
    )
