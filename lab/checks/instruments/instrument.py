"""The base class of instruments, which run a check once more to look for faults that it would pass."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from lab.checks.kind import Cell
from lab.results.instrumented import Fault, Findings
from lab.system.digests import digest

RECORDS = "/lab/records"
"""The folder where a job's programs leave what they have to tell an instrument."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What an instrument adds to each command of a check."""

    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Small text files, by absolute path."""
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """Folders, shown read-only as `/lab/in/NAME`. Each is named for its content."""

    @property
    def key(self) -> str:
        return digest(dict(self.env), dict(self.files), [path.parent.name for path in self.inputs.values()])


NOTICE_COMPILERS = Setup(
    env={"LAB_COMPILER_LAUNCHER": "/lab/notice-compiler"},
    files={"/lab/notice-compiler": Path(__file__).with_name("notice-compiler.sh").read_text()},
)
"""Leaves a record if a check starts a compiler, and so may run code that its builds lack."""


def started_compiler(records: Path) -> bool:
    """Return whether `NOTICE_COMPILERS` saw a compiler, given the folder of a check's `records`."""
    return any(records.glob("*/launched"))


class Instrument(ABC):
    """Prepares a cell, and reads what was found after the check has run in it."""

    name: ClassVar[str]
    compiler_flags: ClassVar[str] = ""
    """If it has any, the check runs in a build of its own, where every compiler command gets them."""
    build_env: ClassVar[Mapping[str, str]] = {}
    """More variables for that build."""
    slowdown: ClassVar[int] = 5
    """The check's time-out is so many times longer."""
    first_pass: ClassVar[str] = ""
    """The check runs once for each pass. Each pass's findings name the next."""

    def is_in(self, build: Path) -> bool:
        """Return whether a program in the folder `build` was compiled with its flags."""
        return True

    def faults_in_build(self, records: Path) -> tuple[Fault, ...]:
        """Return the faults of the programs that its own build ran, given that build's `records`."""
        return ()

    @abstractmethod
    def prepare(self, cell: Cell, which: str) -> Setup:
        """Return what the commands of the pass `which` need."""

    @abstractmethod
    def read(self, cell: Cell, which: str, log: Path, records: Path) -> Findings:
        """Return what one pass found. `log` has all that it printed, and `records` what it recorded."""
