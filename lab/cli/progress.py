"""Progress on standard error: live on a terminal, and plain lines in a log."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lab.results.key import RecordKey
from lab.results.model import AnyRecord, BuildResult, CheckResult
from lab.results.patterns import series
from lab.results.progress import Detail, Progress
from lab.system.text import printable, shorten

if TYPE_CHECKING:
    from rich.progress import Progress as Display

_BAD = ("failed", "xpassed", "error")
_BAD_VERDICTS = ("regressed", "failing-differently", "missing", "flaky", "unknown")


@contextmanager
def shown() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        with Lines().ticking() as lines:
            yield lines
        return
    from rich import progress as rich
    from rich.console import Console

    description = rich.TextColumn("{task.description}", markup=False)
    columns = (rich.SpinnerColumn(), rich.TimeElapsedColumn(), description)
    console = Console(stderr=True)
    with rich.Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        yield _Live(display)


def _line(record: AnyRecord) -> str:
    is_build = isinstance(record, BuildResult) and record.name != "build"
    took = "cached" if isinstance(record, BuildResult) and record.cached else f"{record.seconds:.1f} s"
    verdict = f", {record.verdict}" if record.verdict not in (None, "unchanged") else ""
    reason = f": {shorten(record.reason.splitlines()[0], 200)}" if record.reason else ""
    return f"{record.outcome:8}{'build ' * is_build}{RecordKey.of(record)} ({took}{verdict}){reason}"


def _went_wrong(record: AnyRecord) -> bool:
    """Return whether to show `record` as a problem. A failed check on base is none: the patch may fix it."""
    if record.side == "base" and isinstance(record, CheckResult):
        return record.outcome == "error"
    return (record.outcome in _BAD and record.verdict != "fixed") or record.verdict in _BAD_VERDICTS


@dataclass(eq=False)
class _Activity:
    """A step in progress, with its latest detail."""

    label: str
    began: float
    detail: str = ""

    def __str__(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self.began), 60)
        detail = f", {shorten(self.detail, 160)}" if self.detail else ""
        return f"{self.label} ({f'{minutes} min' if minutes else f'{seconds} s'}{detail})"


class Lines(Progress):
    """Progress for a log: builds, failures, and a line every `interval` seconds on what is still running."""

    def __init__(self, interval: float = 60) -> None:
        self._lock = threading.RLock()
        self._interval = interval
        self._running: list[_Activity] = []
        self._expected = self._done = self._failed = 0
        self._lab_errors: set[str | None] = set()
        self._closed = threading.Event()

    @contextmanager
    def ticking(self) -> Iterator["Lines"]:
        thread = threading.Thread(target=self._tick, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._closed.set()
            thread.join()

    def _tick(self) -> None:
        while not self._closed.wait(self._interval):
            with self._lock:
                done = [f"{self._done} of {self._expected} done"] if self._expected else []
                running = [f"running {series(map(str, self._running), most=4)}"] if self._running else []
                self.say(f"...     {'; '.join(done + running) or 'working'}")

    def expect(self, records: int) -> None:
        with self._lock:
            self._expected += records
            self._show_counts()

    def _show_counts(self) -> None:
        """Do nothing: a log gets the counts at each tick."""

    def say(self, line: str) -> None:
        with self._lock, suppress(OSError):  # A closed terminal is no reason to lose a run.
            print(printable(line), file=sys.stderr, flush=True)

    @contextmanager
    def doing(self, label: str, *, brief: bool = False) -> Iterator[Detail]:
        activity = _Activity(label, time.monotonic())

        def detail(text: str) -> None:
            activity.detail = text

        if not brief:
            self.say(f"...     {label}")
        with self._lock:
            self._running.append(activity)
        try:
            yield detail
        finally:
            with self._lock:
                self._running.remove(activity)

    def finished(self, record: AnyRecord) -> None:
        bad = _went_wrong(record)
        with self._lock:
            self._done += 1
            self._failed += bad
            self._show_counts()
            # One error of the lab's, such as a missing wheel, spoils every cell alike, and is shown once.
            if record.outcome == "error":
                if record.reason in self._lab_errors:
                    return
                self._lab_errors.add(record.reason)
        if bad or isinstance(record, BuildResult):
            self.say(_line(record))


class _Live(Lines):
    """Progress for a terminal: the same lines, above a live list of what is running."""

    def __init__(self, display: "Display") -> None:
        super().__init__()
        self._display = display
        self._summary = display.add_task("starting")

    def say(self, line: str) -> None:
        self._display.console.print(printable(line), markup=False, highlight=False, emoji=False)

    @contextmanager
    def doing(self, label: str, *, brief: bool = False) -> Iterator[Detail]:
        task = self._display.add_task(printable(label))
        try:
            yield lambda text: self._display.update(task, description=printable(f"{label}: {text}"))
        finally:
            self._display.remove_task(task)

    def _show_counts(self) -> None:
        failed = f", {self._failed} did not pass" if self._failed else ""
        self._display.update(self._summary, description=f"{self._done} of {self._expected} done{failed}")
