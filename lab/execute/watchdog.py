"""Decide when a check's command must stop."""

import time
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from lab.checks.kind import Follower
from lab.execute.budget import Turn
from lab.results.exit import Stopped


@dataclass(kw_only=True)
class Watchdog:
    """A job's `watchdog`. It keeps the time-out too, so that something can be done just before the stop."""

    timeout: float
    hang_limit: float | None
    follower: Follower | None
    """If there is one, it knows each case's limit."""
    out: Path
    turn: Turn | None
    failed: Set[str]
    """The cases that have failed so far."""
    on_hang: Callable[[], None]
    is_over_budget: bool = field(default=False, init=False)

    @cached_property
    def _began(self) -> float:
        """The time of the first call. Copying files to another machine is no part of the job's time."""
        return time.monotonic()

    def __call__(self) -> Stopped | None:
        if turn := self.turn:
            has_regressed = not self.failed.isdisjoint(turn.passed_on_base)
            self.is_over_budget = time.monotonic() > turn.deadline - turn.reserve * has_regressed
        if self.is_over_budget:
            return Stopped("time")
        if stopped := self._overrun(time.monotonic() - self._began):
            self.on_hang()
        return stopped

    def _overrun(self, seconds: float) -> Stopped | None:
        if seconds > self.timeout:
            return Stopped("time")
        if self.follower:
            return self.follower.overrun(self.out)
        return Stopped("hang", self.hang_limit) if self.hang_limit and seconds > self.hang_limit else None
