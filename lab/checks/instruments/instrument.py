"""The base classes of instruments: the observers that a user asks for, each with a run of its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from lab.cache.store import Cache
from lab.checks.observer import RECORDS, Observer, Seen, Setup
from lab.results.faults import Fault
from lab.results.instrumented import Findings, Pass, unreached
from lab.results.model import CheckResult
from lab.targets.choose import Cpu

if TYPE_CHECKING:  # `lab validate` imports this file, and should start quickly.
    from lab.checks.instruments.coverage.changes import ChangedFile

MOST_TURNS = 200
NOTICE_COMPILERS = Setup(
    env={"LAB_COMPILER_LAUNCHER": "/lab/notice-compiler"},
    files={"/lab/notice-compiler": Path(__file__).with_name("notice-compiler.sh").read_text()},
)
"""Leaves a record if a check starts a compiler, and so may run code that its builds lack."""


def started_compiler(records: Path) -> bool:
    """Return whether `NOTICE_COMPILERS` saw a compiler, given the folder of a check's `records`."""
    return any(records.glob("*/launched"))


class Instrument(Observer[Seen]):
    """An observer that `--instrument` names. Its class attributes tell the planner which builds it needs."""

    records = RECORDS
    name: ClassVar[str]
    compiler_flags: ClassVar[str] = ""
    """If it has any, it gets a copy of each build, in which every compiler command has them."""
    follows_change: ClassVar[bool] = False
    """Whether it watches only the patched side, in a copy of each build that has a changed source."""
    has_own_run: ClassVar[bool] = True
    slowdown: ClassVar[int] = 5
    """The factor by which the check's time-out grows."""
    build_env: ClassVar[Mapping[str, str]] = {}

    def obstacle(self, cpu: Cpu) -> str | None:
        """Return why it can't watch a check on `cpu`, if so."""
        return None

    def for_build(self, changes: Callable[[], Sequence["ChangedFile"]], cache: Cache) -> Setup:
        """Return what its copies of builds get. `changes` gives the files of code that the change edits."""
        return Setup(env=self.build_env)


class RunPass(Protocol):
    """Runs the check under an instrument, or only the given cases of it."""

    def __call__(self, instrument: "FaultFinder", cases: frozenset[str] = frozenset(), /) -> Pass: ...


@dataclass(frozen=True)
class FaultFinder(Instrument[Findings]):
    """An instrument that looks for faults which the check alone would pass."""

    which: str = ""
    """The pass that this is. It is a part of the log's name."""
    time_limit: float | None = field(default=None, kw_only=True)
    """The seconds that this pass may take, if fewer than the check's."""
    spared: frozenset[str] = field(default=frozenset(), kw_only=True)
    """The cases that must not run in this pass."""
    may_cause_hangs: ClassVar[bool] = False
    """Whether its passes get a time-out by the ordinary run's time, since the check's own may be hours."""

    def passes(self, run: RunPass, ordinary: CheckResult) -> Iterator[Pass]:
        """Run the check as often as the instrument needs, and yield the passes that count."""
        yield run(self)

    def to_the_end(self, run: RunPass, ordinary: CheckResult) -> Iterator[Pass]:
        """Run this pass, and again for the cases that a failure has kept from running."""
        passes, spared = [run(self)], frozenset[str]()
        while len(passes) < MOST_TURNS and passes[-1].failed - spared:
            if not (left := unreached(ordinary, passes)):
                break
            passes.append(run(replace(self, spared=(spared := spared | passes[-1].failed)), left))
        yield from passes

    def is_in(self, build: Path) -> bool:
        """Return whether a program in the folder `build` was compiled with the instrument's flags."""
        return True

    def faults_in_build(self, records: Path) -> tuple[Fault, ...]:
        """Return the faults of the programs that its own build ran, given that build's `records`."""
        return ()
