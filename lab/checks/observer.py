"""The base class of observers, which watch one run of a check."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from lab.checks.kind import Cell
from lab.results.exit import Exit
from lab.runtimes.job import Job, Runtime

RECORDS = "/lab/records"
"""The folder where a job's programs leave their records for an observer."""

Seen = TypeVar("Seen")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What an observer adds to each job of a check, or of a build."""

    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Small text files, by absolute path."""
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """Folders, shown read-only as `/lab/in/NAME`."""
    sources: tuple[Path, ...] = ()
    """Layers that lie over `$SRC`, in an instrument's builds and in the checks of those."""
    qemu: str | None = None
    """The job's folder of another QEMU. The job then runs under that, even on a native target."""
    qemu_options: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FailedCommand:
    """A command of a check that has just failed."""

    exit: Exit
    signal: str | None
    """The signal that is known to have killed one of its programs."""
    error: str
    inputs: Mapping[str, Path]
    """The folders that the check kind gave it. They may be removed as soon as the observer returns."""
    runtime: Runtime
    job: Job
    """The command in the cell's shared view, without `inputs`."""
    afresh: Callable[[], AbstractContextManager[Job]]
    """Gives the command with a new view of the build. Time in that block is not charged to the check."""
    cores: Path | None = None
    """If it was stopped for time, the folder with the cores of its processes."""
    running: tuple[str, ...] = ()
    """The cases that it had begun and not finished."""


class Observer(Generic[Seen]):
    """Adds to the jobs of one run of a check, and reads what they recorded."""

    records: ClassVar[str | None] = None
    """Where each job gets an empty folder to write in, if the observer wants one."""
    wants_cores: ClassVar[bool] = False
    """Whether a command that is stopped for time should leave cores."""

    def prepare(self, cell: Cell) -> Setup:
        return Setup()

    def on_output(self, records: Path) -> None:
        """Look at the records so far, each time a command prints. It may raise, to end the check."""

    def on_failure(self, cell: Cell, command: FailedCommand) -> None:
        """Look into a command that has failed."""

    def read(self, cell: Cell, log: Path, records: Path) -> Seen:
        """Return what was seen, once the check has ended. `records` holds a folder for each job."""
        raise NotImplementedError
