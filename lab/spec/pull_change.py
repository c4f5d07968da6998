"""Pull requests, once fetched, as a change for the resolver."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lab.results.model import PullRequest
from lab.scenario.load import Loaded
from lab.sources.checkout import Checkout


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A scenario on one side of some pull requests, and the folders that replace its sources there."""

    loaded: Loaded
    sources: Mapping[str, Path]


@dataclass(frozen=True, kw_only=True)
class PullChange:
    """Fetched pull requests, as a change to resolve. Each side has its scenario's own `change:` applied."""

    base: Revision | None
    """None if they add the scenario."""
    patched: Revision
    pulls: tuple[PullRequest, ...]
    checkouts: tuple[Checkout, ...]
    folder: Path
    """Where the user has the scenario, or would have it."""
