"""What a bisection is asked, and what `bisect.json` holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

Outcome = Literal["good", "bad", "skip"]
"""It passes; it fails as in the run; or it says nothing, since it doesn't build or fails in another way."""
Result = Literal["found", "inconclusive", "error", "interrupted"]

EXIT_CODES: dict[Result, int] = {"found": 0, "inconclusive": 1, "error": 3, "interrupted": 130}


@dataclass(frozen=True, kw_only=True)
class Question:
    """What to search over, and between which ends. Whatever is None is taken from the run."""

    over: str | None = None
    good: str | None = None
    bad: str | None = None
    any_failure: bool = False
    """Whether any failure of the check counts as the run's."""


@dataclass(frozen=True, kw_only=True)
class Culprit:
    """A commit, hunk, flag, file or version that the failure needs."""

    name: str
    description: str = ""
    """A commit's subject, a hunk's first changed line, or the wheel that a version is of."""
    source: str | None = None
    functions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SearchStep:
    """One thing that was tried, with the outcome and the run of each try."""

    label: str
    outcomes: tuple[Outcome, ...]
    runs: tuple[str, ...]
    """Relative to the bisection's folder."""
    reason: str | None = None
    """Why it did not pass."""


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """The whole of `bisect.json`, and the folder that it is in."""

    format: int = 1
    over: str
    result: Result
    culprits: tuple[Culprit, ...] = ()
    """Several are a set that is needed together."""
    range: tuple[Culprit, ...] = ()
    """Oldest first, the commits or versions of which one is the culprit, where skips leave several."""
    steps: int = 0
    builds: int = 0
    """How many runs had to build something."""
    summary: tuple[str, ...] = ()
    smallest: str | None = None
    """The run of the smallest failing case."""
    patches: tuple[str, ...] = ()
    tried: tuple[SearchStep, ...] = ()
    folder: Annotated[Path, Field(exclude=True)]
    """What `smallest`, `patches` and the steps' runs are relative to."""


class Inconclusive(Exception):
    """The search can't tell. `lines` say why, and what to try."""

    def __init__(self, *lines: str, range: tuple[Culprit, ...] = ()) -> None:
        super().__init__(*lines)
        self.lines, self.range = lines, range
