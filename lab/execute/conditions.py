"""The conditions of one run of a check, and what its commands were seen to do."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from lab.execute.budget import Turn
from lab.execute.time_limits import TimeLimits
from lab.results.exit import Exit, Stopped, Stray
from lab.results.model import Case, CheckResult, Fact


@dataclass
class CommandsSummary:
    """What the executor saw of a check's commands, whatever its kind makes of them."""

    commands: int = 0
    used_emulator: bool = False
    stdout_matched: bool = False
    stopped: Stopped | None = None
    signal: str | None = None
    failed_status: int | None = None
    """That of the last command that failed."""
    wanted_network: bool = False
    asked: set[str] = field(default_factory=set)
    wrote: list[str] = field(default_factory=list)
    lifted: list[str] = field(default_factory=list)
    used_native: bool = False
    """Whether it compiled with `-march=native`."""
    strays: dict[Stray, None] = field(default_factory=dict)
    requests: set[str] = field(default_factory=set)
    sought: list[str] = field(default_factory=list)
    trouble: list[Fact] = field(default_factory=list)
    longest_wait: float = 0.0
    skipped: dict[str, None] = field(default_factory=dict)
    """The cases that `--skip-case` left out."""
    failed: set[str] = field(default_factory=set)
    """The cases that failed, whether or not they were asked for."""

    def add(self, exit: Exit, longest_wait: float) -> None:
        self.commands += 1
        self.used_emulator |= exit.used_emulator
        self.stopped = self.stopped or exit.stopped
        self.failed_status = self.failed_status if exit.ok else exit.status
        self.wanted_network |= exit.wanted_network
        self.asked |= exit.asked
        self.wrote += exit.wrote
        self.lifted += exit.lifted
        self.strays |= dict.fromkeys(exit.strays)
        self.requests |= exit.requests
        self.sought += exit.sought
        self.longest_wait = max(self.longest_wait, longest_wait)


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What sets one try of a check apart from the others."""

    cases: frozenset[str] | None = None
    """The only cases to run, in place of those that `--case` selects."""
    spared: frozenset[str] = frozenset()
    """The cases to pass over, for a runner that would run them for the sake of those after them."""
    finished_earlier: Mapping[str, Case] = field(default_factory=dict)
    limits: TimeLimits | None = None
    turn: Turn | None = None
    tells_requests: bool = False
    submodules: tuple[str, ...] = ()
    tells_lookups: bool = False
    tells_writes: bool = False
    lifts: tuple[str, ...] = ()
    on_progress: Callable[[tuple[Case, ...], tuple[str, ...]], None] | None = None
    """Gets the cases that have finished, and the names of those that are running."""


def all_but(cases: Collection[str], check: CheckResult) -> frozenset[str]:
    """Return the cases of `check` to spare, so that a runner which can't select any runs only `cases`."""
    parents = {name[:end] for name in cases for end, mark in enumerate(name) if mark in "./"}
    return frozenset(case.name for case in check.cases) - {*cases, *parents}
