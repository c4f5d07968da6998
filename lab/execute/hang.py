"""Take a backtrace of each thread of a command that hangs, at its time-out."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from lab.checks.kind import Cell
from lab.checks.observer import FailedCommand, Observer
from lab.errors import LabError
from lab.execute import core_file
from lab.execute.context import RunContext
from lab.execute.crash import GDB, root_with_gdb
from lab.execute.view import keep_plain
from lab.images.image import ImageRequest
from lab.results.model import CheckResult
from lab.runtimes.job import Mount
from lab.system.text import printable

_FOLDER = ".lab-hang"
"""In the job's /tmp; see hang.c."""
_TO_NOTICE, _TO_WRITE = 1, 40
_MOST_STACKS = 12
_SAYS_NOTHING = re.compile(r"\?\? \(\) from \S+/libc\.so")
_COMMANDS = "-ex 'set width 0' -ex 'set print frame-arguments none' -ex 'thread apply all -ascending bt 20'"


def ask_for_cores(tmp: Path) -> None:
    """Freeze the job with this `tmp`, and wait for its cores. A job on another machine does not answer."""
    with suppress(OSError):
        (tmp / _FOLDER).mkdir()
        for name, seconds in (("taken", _TO_NOTICE), ("done", _TO_WRITE)):
            end = time.monotonic() + seconds
            while not (tmp / _FOLDER / name).exists():
                if time.monotonic() > end:
                    return
                time.sleep(0.02)


def take_cores(tmp: Path, place: Path) -> Path | None:
    """Move the cores of a job that has ended to `place`, so that the next job does not freeze."""
    try:
        (tmp / _FOLDER).rename(place)
    except OSError:
        return None
    return None if place.is_symlink() or not place.is_dir() else place


@dataclass(frozen=True)
class Hang:
    """Where a command was when it was stopped."""

    backtrace: str
    running: tuple[str, ...]
    """The cases that had not ended, where the runner tells."""
    reason: str


class Hangs(Observer[list[Hang]]):
    """Shows the cores of each command that is stopped for time to the debugger."""

    wants_cores = True

    def __init__(self, context: RunContext, request: ImageRequest) -> None:
        self._context, self._request = context, request
        self._hangs: list[Hang] = []

    def on_failure(self, cell: Cell, command: FailedCommand) -> None:
        if not (command.cores and command.exit.stopped):
            return
        keep_plain(command.cores)
        # A missing backtrace must not turn the software's failure into the lab's.
        with suppress(LabError, OSError):
            each = (self._backtrace(core, command) for core in sorted(command.cores.glob("?.core")))
            if text := "\nIn another process:\n".join(dict.fromkeys(filter(None, each))):
                cell.log(text)
                self._hangs.append(Hang(text, command.running, command.exit.stopped.reason))

    def read(self, cell: Cell, log: Path, records: Path) -> list[Hang]:
        return self._hangs

    def _backtrace(self, core: Path, command: FailedCommand) -> str:
        if not core.stat().st_size:
            return ""
        program, output = core.with_suffix(".program").read_text(errors="replace"), bytearray()
        core_file.mend(core)
        job = replace(
            command.job,
            script=f'{GDB} -batch {_COMMANDS} "$PROGRAM" /lab/hang/{core.name}',
            root=root_with_gdb(self._context, self._request),
            mounts=(*command.job.mounts, Mount("/lab/hang", (core.parent,))),
            env={"PATH": "/usr/bin:/bin", "HOME": "/tmp", "PROGRAM": program},
            emulation=None,
            timeout=300,
        )
        command.runtime.run(job, output.extend)
        return _by_stack(printable(output.decode(errors="replace")), PurePosixPath(program).name)


def _by_stack(output: str, program: str) -> str:
    """Return GDB's backtraces, with threads that are at one place together."""
    threads: dict[str, list[str]] = {}
    parts = re.split(r"(?m)^Thread (\d+) .*:$", output.replace(" [PAC] ", " "))
    for number, text in zip(parts[1::2], parts[2::2], strict=True):
        frames = [re.sub(r" 0x[0-9a-f]+ in", "", line) for line in text.splitlines() if line.startswith("#")]
        frames = [frame for frame in frames if not _SAYS_NOTHING.search(frame)] or frames[:1]
        threads.setdefault("\n".join(frames), []).append(number)
    lines = []
    for stack, (first, *others) in list(threads.items())[:_MOST_STACKS]:
        lines += [f"{program}, thread {first}{f' and {len(others)} more' if others else ''}:", stack]
    if more := sum(map(len, list(threads.values())[_MOST_STACKS:])):
        lines.append(f"{program}: {more} more threads")
    return "\n".join(lines)


def with_hangs(check: CheckResult, hangs: list[Hang]) -> CheckResult:
    """Add the backtraces to a failed check. They are no part of its cause, since the place is chance."""
    cases = list(check.cases)
    for hang in hangs:
        for index, case in enumerate(cases):
            is_it = case.name in hang.running if hang.running else hang.reason in (case.reason or "")
            if is_it and case.outcome == "failed" and not case.backtrace:
                cases[index] = replace(case, backtrace=hang.backtrace)
    has_crash = check.backtrace or any(case.signal for case in cases)
    return replace(check, cases=tuple(cases), backtrace=check.backtrace if has_crash else hangs[0].backtrace)
