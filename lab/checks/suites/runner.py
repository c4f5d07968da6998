"""The interface of a test runner that can list its tests and run some of them."""

import re
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from lab.checks.suites.parsing import ParsedRun

PART = "part"
"""The name of the input that holds a command's own files."""

_WORDS = r"""(?:[^\n;&|<>()#'"`\\]|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+"|\(nproc\)|(?<=\S)#)++"""
_PRELUDE = rf"(?:(?:(?:cd|export|ulimit|source|\.) {_WORDS}|\w+=[^\s;&|]*+ *|#[^\n]*+)(?:&&|;|\n)\s*+)*+"
_ONE_COMMAND = re.compile(_PRELUDE + _WORDS, re.DOTALL)


@dataclass(frozen=True)
class Command:
    """A script to run in the cell, with its environment and input folders."""

    script: str
    env: Mapping[str, str] = field(default_factory=dict)
    inputs: Mapping[str, Path] = field(default_factory=dict)


class Runner(ABC):
    """A test runner. Each `folder` is new, for that command alone; the cell sees it as `/lab/in/part`."""

    batch_size: ClassVar[int] = sys.maxsize
    """How many characters of names one command can select."""
    splits_itself: ClassVar[bool] = False
    lists_first: ClassVar[bool] = False
    """Whether a run begins by listing its tests."""
    shares_files: ClassVar[bool] = False
    """Whether it is usual for a test to read what an earlier one wrote."""

    @abstractmethod
    def listing(self, folder: Path) -> Command | None:
        """The command that lists the tests. None if the user's script leaves no way to pass options."""

    @abstractmethod
    def command(self, names: Sequence[str] | None, folder: Path, cores: int) -> Command:
        """The command that runs these tests, or all."""

    @abstractmethod
    def read(self, output: Path, names: Sequence[str] | None) -> ParsedRun:
        """Parse the `output` of the command that ran `names`. The file is in that command's folder."""

    def read_so_far(self, output: Path, names: Sequence[str] | None, out: Path) -> ParsedRun:
        """Like `read`, while the command runs. Its `$OUT` is `out` meanwhile."""
        return self.read(output, names)

    def skip_reason(self, name: str) -> str | None:
        """Return why the runner lists the test `name` but never runs it, if that is so."""
        return None


def is_one_command(script: str) -> bool:
    """Whether the script is one command, after nothing but `cd` and settings, so that it can be run again."""
    return _ONE_COMMAND.fullmatch(script.strip()) is not None


def takes_options(script: str) -> bool:
    return "$@" in script or is_one_command(script)


def with_options(script: str, options: Sequence[str]) -> str:
    """Put `options` where the script says `"$@"`, or else at its end."""
    if "$@" in script:
        return f"set -- {shlex.join(options)}; {script}"
    return f"{script.strip()} {shlex.join(options)}"
