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
from lab.results.model import BuildResult, CheckResult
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

    columns = (
        rich.SpinnerColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.description}", markup=False),
    )
    with rich.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        yield _Live(display)


def _line(record: BuildResult | CheckResult) -> str:
    is_build = isinstance(record, BuildResult) and record.name != "build"
    took = "cached" if isinstance(record, BuildResult) and record.cached else f"{record.seconds:.1f} s"
    verdict = f", {record.verdict}" if record.verdict not in (None, "unchanged") else ""
    reason = f": {shorten(record.reason.splitlines()[0], 200)}" if record.reason else ""
    return f"{record.outcome:8}{'build ' * is_build}{RecordKey.of(record)} ({took}{verdict}){reason}"


def _went_wrong(record: BuildResult | CheckResult) -> bool:
    """Base's failure is what a fix starts from, and the patched side's line says if it is still there."""
    if record.side == "base" and isinstance(record, CheckResult):
        return record.outcome == "error"
    return (record.outcome in _BAD and record.verdict != "fixed") or record.verdict in _BAD_VERDICTS


class _LabErrors(set[str | None]):
    """The lab's own errors that have been shown. One such as a missing wheel spoils every cell alike."""

    def is_new(self, record: BuildResult | CheckResult) -> bool:
        if record.outcome != "error":
            return True
        known = record.reason in self
        self.add(record.reason)
        return not known


@dataclass(eq=False)
class _Activity:
    """Something under way, and how far it has said that it is."""

    label: str
    began: float
    detail: str = ""

    def __str__(self) -> str:
        minutes, seconds = divmod(round(time.monotonic() - self.began), 60)
        detail = f", {shorten(self.detail, 80)}" if self.detail else ""
        return f"{self.label} ({f'{minutes} min' if minutes else f'{seconds} s'}{detail})"


class Lines(Progress):
    """Progress for a log: builds, failures, and a line every `interval` seconds on what is still running."""

    def __init__(self, interval: float = 60) -> None:
        self._lock = threading.RLock()
        self._interval = interval
        self._running: list[_Activity] = []
        self._expected = self._done = 0
        self._errors = _LabErrors()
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

    def finished(self, record: BuildResult | CheckResult) -> None:
        with self._lock:
            self._done += 1
        if (_went_wrong(record) or isinstance(record, BuildResult)) and self._errors.is_new(record):
            self.say(_line(record))


class _Live(Progress):
    def __init__(self, display: "Display") -> None:
        self._display = display
        self._summary = display.add_task("starting")
        self._lock = threading.Lock()
        self._expected = self._done = self._failed = 0
        self._errors = _LabErrors()

    def say(self, line: str) -> None:
        self._display.console.print(printable(line), markup=False, highlight=False, emoji=False)

    def expect(self, records: int) -> None:
        with self._lock:
            self._expected += records
            self._count()

    @contextmanager
    def doing(self, label: str, *, brief: bool = False) -> Iterator[Detail]:
        task = self._display.add_task(printable(label))
        try:
            yield lambda text: self._display.update(task, description=printable(f"{label}: {text}"))
        finally:
            self._display.remove_task(task)

    def finished(self, record: BuildResult | CheckResult) -> None:
        bad = _went_wrong(record)
        with self._lock:
            self._done += 1
            self._failed += bad
            self._count()
        if (bad or isinstance(record, BuildResult)) and self._errors.is_new(record):
            self.say(_line(record))

    def _count(self) -> None:
        failed = f", {self._failed} did not pass" if self._failed else ""
        self._display.update(self._summary, description=f"{self._done} of {self._expected} done{failed}")
