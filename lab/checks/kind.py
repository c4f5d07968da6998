"""The base classes of check kinds, and the interface of the cell that they run in."""

import glob
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, ClassVar, Generic, Literal, Protocol, Self, TypeVar

from pydantic import Field, model_validator

from lab.checks.machinecode.work import Profile
from lab.config.fields import Script, Selector, Strict
from lab.results.exit import Exit, Stopped
from lab.results.finding import Finding
from lab.results.model import Case
from lab.targets.model import Target

Evidence = TypeVar("Evidence")


class Follower(Protocol):
    """Follows a command while it runs. `out` is where its `$OUT` is meanwhile."""

    @property
    def longest_wait(self) -> float:
        """The most seconds that have passed without a case being finished."""

    def look(self, out: Path) -> None:
        """Tell the cell how far the command has come."""

    def overrun(self, out: Path) -> Stopped | None:
        """Return the limit at which to stop the command, if it has passed one. This is called often."""


class Cases(Protocol):
    """Which of a check's cases are to run, and how far they have come."""

    def wants(self, case: str) -> bool:
        """Whether `--case` selects this case, and `--skip-case` does not."""

    def wants_part_of(self, test: str) -> bool:
        """Whether `--case` names a subtest of `test`."""

    @property
    def skipped(self) -> tuple[str, ...]:
        """The globs of `--skip-case`."""

    def skips(self, case: str) -> bool:
        """Whether `--skip-case` names this case. The report then lists it."""

    @property
    def narrowed(self) -> bool:
        """Whether `--case` or `--skip-case` was given."""

    def last_times(self) -> Mapping[str, float]:
        """Return the seconds that each case took when this cell last ran, where that is known."""

    @property
    def spared(self) -> frozenset[str]:
        """The cases that must not run, though those that are wanted might need them."""

    @property
    def finished_earlier(self) -> Mapping[str, Case]:
        """The cases that this try had finished when its run was stopped. They need not run again."""

    def time_limit(self, case: str | None) -> float | None:
        """Return the seconds that base's time allows `case`, or for None the wait between two cases."""

    def so_far(self, command: object, finished: Iterable[Case], running: Collection[str] = ()) -> None:
        """Record how far one `command` has come, in case the run is stopped."""

    @property
    def has_budget(self) -> bool:
        """Whether a command may be stopped for `--budget`, so that the order of the cases matters."""

    def in_order(self, cases: Sequence[str], *, are_all: bool = True) -> list[list[str]]:
        """Take note of the suite's cases, and return them in groups, to be run one after the other."""

    def out_of_order(self) -> AbstractContextManager[None]:
        """While it lasts, cases run without some that come before them, which they may need."""

    @property
    def has_suspects(self) -> bool:
        """Whether a case has failed out of order under a budget. That counts only once it does in order."""


class Cell(Protocol):
    """Where one check runs: a CPU, an image, and a writable view of the build."""

    @property
    def target(self) -> Target:
        """The CPU, with the features and SVE length that the probe confirmed."""

    @property
    def emulated(self) -> bool: ...

    @property
    def seed(self) -> int: ...

    @property
    def folder(self) -> Path:
        """For the kind's own files, kept with the run. Scenario code can't see it."""

    @property
    def out(self) -> Path:
        """`$OUT`. After each command it holds only plain files and folders."""

    @property
    def reference(self) -> "Cell | None":
        """For an `exclusive` kind, the cell that `against` picks, ready to run commands.

        None if that is this cell itself.
        """

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that its commands get."""

    @property
    def cases(self) -> Cases: ...

    def expand(self, text: str) -> str:
        """Replace `$NAME` and `${NAME}` from the check's environment."""

    def find(self, pattern: str) -> dict[str, Path]:
        """Plain files, read-only, that match a path or glob, keyed by their path in the cell.

        The pattern is expanded, and relative to `$BUILD`. Links are followed as the cell would follow them.
        """

    def run(
        self,
        script: str,
        *,
        env: Mapping[str, str] | None = None,
        inputs: Mapping[str, Path] | None = None,
        stdout: Path | None = None,
        output: Path | None = None,
        native: bool = False,
        fresh: bool = False,
        sample_memory: bool = False,
        follower: Follower | None = None,
    ) -> Exit:
        """Run `script` with `bash -eo pipefail` in `$BUILD`, within what is left of the check's time-out.

        Everything printed goes to the check's log; `stdout` also gets standard output, and `output` both
        streams. Each of `inputs` is a folder, shown read-only as `/lab/in/NAME`. `native` turns emulation
        off, for the kind's own tools. Commands share the cell's writable view unless `fresh` gives one its
        own, which commands that run at the same time need. Raises LabError if the lab itself fails.
        """

    def ask(self, script: str, *, fresh: bool = False) -> str:
        """Run a tool of the image on the cell's files, and return its output. It is no part of the check."""

    def cached(
        self,
        name: str,
        script: str,
        *,
        inputs: Mapping[str, Path],
        image: Literal["cell", "tools"],
    ) -> Path:
        """Run the lab's own `script` once for all cells and runs, and return the folder that was its `$OUT`.

        The key is the script, the inputs' content and the image: the cell's, with `$CC` for the target, or
        the lab's tools image, which has a native GCC and static MPFR. Raises LabError if it fails.
        """

    def count(self, script: str) -> tuple[Exit, Profile | None]:
        """Like `run`, with the work of its emulated programs. Raises LabError if this QEMU can't count."""

    @property
    def plugin_obstacle(self) -> str | None:
        """Why the QEMU with the lab's plugin can't run its commands, if so."""

    def emulator_with_plugin(self) -> Path:
        """Return the folder of the QEMU that has the lab's plugin. Raises LabError if there is none here."""

    def spare_cores(self, most: int) -> AbstractContextManager[int]:
        """Borrow up to `most` idle job slots, and give their number. The check's own is not counted."""

    def log(self, line: str) -> None:
        """Add a line to the check's log."""

    def progress(self, text: str) -> None:
        """Show how far a long check has come."""


def file_at(cell: Cell, path: str) -> Path | None:
    """Return the file that a program in `cell` knows as `path`, if it is still there."""
    return next(iter(cell.find(glob.escape(path)).values()), None)


class CheckKind(Strict, Generic[Evidence]):
    """The base class of check kinds. A kind's fields are its options in the scenario.

    `lab validate` imports every kind, so import heavy libraries inside `collect` and `judge`.
    """

    key: ClassVar[str]
    shorthand: ClassVar[str | None] = None
    """The option that a bare value stands for, as in `pytest: tests/`."""
    exclusive: ClassVar[bool] = False
    """Nothing else runs meanwhile, and `collect` runs the reference cell's commands itself."""
    has_cases: ClassVar[bool] = False
    runs_code: ClassVar[bool] = True
    """Whether it runs the software, so that instruments have something to watch."""
    measures_cost: ClassVar[bool] = False
    runs_tests: ClassVar[bool] = False
    """Whether it runs the project's tests as they are, so that one which takes far longer has hung."""

    @property
    def takes_turns(self) -> bool:
        """Whether it tells each case as it ends, so that it can be stopped and still give results."""
        return False

    def reference(self) -> Selector | None:
        """Return the `against` selector, if the kind has one."""
        return None

    def command(self) -> str | None:
        """Return the command that runs the check by hand in the cell."""
        return None

    def pip(self) -> tuple[str, ...]:
        """Return the requirements that the kind adds to the scenario's `pip`."""
        return ()

    @abstractmethod
    def collect(self, cell: Cell) -> Evidence:
        """Run things in the cell and return plain, frozen facts."""

    @abstractmethod
    def judge(self, evidence: Evidence, reference: Evidence | None) -> Finding:
        """Decide from what was collected, without running anything.

        `reference` is what the `against` cell collected. It is `evidence` itself in the reference cell, and
        None without `against` or for an `exclusive` kind.
        """


class CommandKind(CheckKind[Evidence], Generic[Evidence]):
    """A kind that runs the user's command, given as `run`."""

    run: Script

    def command(self) -> str:
        return self.run


class RatioKind(CommandKind[Evidence], Generic[Evidence]):
    """A kind that measures a command's cost, and can limit its ratio to the cost in another cell."""

    shorthand = "run"
    measures_cost = True

    against: Selector | None = None
    max_ratio: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None

    @model_validator(mode="after")
    def _ratio_has_reference(self) -> Self:
        if self.max_ratio is not None and not self.against:
            raise ValueError(
                "max_ratio needs a cell to compare with; add `against: {side: base}` or the like"
            )
        return self

    def reference(self) -> Selector | None:
        return self.against
