"""Follow a suite's command while it runs: record its progress, and stop a case that hangs."""

import time
from collections.abc import Callable
from pathlib import Path

from lab.checks.kind import Cell
from lab.checks.suites.parsing import ParsedRun
from lab.results.exit import Stopped

_PAUSE = 0.5
_LOOKING_SHARE = 0.02
"""How much of the command's time may go into reading its output again."""


class SuiteFollower:
    """Follows one command. `read` parses what it has written so far, given its `$OUT`."""

    def __init__(self, cell: Cell, read: Callable[[Path], ParsedRun]) -> None:
        self._cell, self._read = cell, read
        self._last_progress = time.monotonic()
        self._next_look = self._last_progress + _PAUSE
        self._finished, self._longest_wait = 0, 0.0
        self._running_since: dict[str, float] = {}
        self.hung: str | None = None
        """The case for which the command was stopped."""

    @property
    def longest_wait(self) -> float:
        return max(self._longest_wait, time.monotonic() - self._last_progress)

    def look(self, out: Path) -> None:
        began, parsed = time.monotonic(), self._read(out)
        if len(parsed.cases) != self._finished:
            self._finished, self._longest_wait = len(parsed.cases), self.longest_wait
            self._last_progress = began
        self._running_since = {name: self._running_since.get(name, began) for name in parsed.running}
        self._cell.cases.so_far(self, parsed.cases.values(), parsed.running)
        now = time.monotonic()
        self._next_look = now + max(_PAUSE, (now - began) / _LOOKING_SHARE)

    def overrun(self, out: Path) -> Stopped | None:
        if time.monotonic() >= self._next_look or self._overdue():
            self.look(out)
        if not (overdue := self._overdue()):
            return None
        self.hung, limit = overdue
        return Stopped("hang", limit)

    def _overdue(self) -> tuple[str | None, float] | None:
        """Return the case that has passed its limit, or None for the wait between cases, and the limit."""
        waits: list[tuple[str | None, float]] = list(self._running_since.items())
        for name, since in waits or [(None, self._last_progress)]:
            if (limit := self._cell.cases.time_limit(name)) and time.monotonic() - since > limit:
                return name, limit
        return None
