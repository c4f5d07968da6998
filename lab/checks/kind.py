"""What a check kind is, and what it may ask of the cell that it runs in."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Generic, Literal, Protocol, TypeVar

from lab.config.fields import Selector, Strict
from lab.results.exit import Exit
from lab.results.finding import Finding as Finding
from lab.targets.model import Target

Evidence = TypeVar("Evidence")


class Cell(Protocol):
    """One check's place: a CPU, an image, and a writable view of the build."""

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

    def wants(self, case: str) -> bool:
        """Whether `--case` selects this case."""

    @property
    def narrowed(self) -> bool:
        """Whether `--case` was given."""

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
    ) -> Exit:
        """Run `script` with `bash -eo pipefail` in `$BUILD`, within what is left of the check's time-out.

        Everything printed goes to the check's log; `stdout` also gets standard output, and `output` both
        streams. Each of `inputs` is a folder, shown read-only as `/lab/in/NAME`. `native` turns emulation
        off, for the kind's own tools. Commands share the cell's writable view unless `fresh` gives one its
        own, which commands that run at the same time need. Raises LabError for the lab's own trouble.
        """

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

    def spare_cores(self, most: int) -> AbstractContextManager[int]:
        """Borrow up to `most` idle job slots. Gives their number, which does not count the check's own."""

    def log(self, line: str) -> None:
        """Add a line to the check's log."""

    def progress(self, text: str) -> None:
        """Show how far a long check has come."""


class Kind(Strict, Generic[Evidence]):
    """A kind's fields are its options in the scenario.

    `lab validate` imports every kind, so import heavy libraries inside `collect` and `judge`.
    """

    key: ClassVar[str]
    shorthand: ClassVar[str | None] = None
    """The option that a bare value stands for, as in `pytest: tests/`."""
    exclusive: ClassVar[bool] = False
    """Nothing else runs meanwhile, and `collect` runs the reference cell's commands itself."""
    has_cases: ClassVar[bool] = False

    def reference(self) -> Selector | None:
        """The `against` selector."""
        return None

    def command(self) -> str | None:
        """What a user would type in the cell to run the check by hand."""
        return None

    def pip(self) -> tuple[str, ...]:
        """What the kind needs added to the scenario's `pip`."""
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
