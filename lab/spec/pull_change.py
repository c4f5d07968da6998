"""Pull requests, once fetched, as a change for the resolver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
    summary: tuple[str, ...] = ()
    """What the change is, where there is no pull request to say so."""

    def map(self, function: Callable[[Loaded], Loaded]) -> "PullChange":
        """Return the change with `function` applied to each side's scenario."""
        base = self.base and replace(self.base, loaded=function(self.base.loaded))
        return replace(self, base=base, patched=replace(self.patched, loaded=function(self.patched.loaded)))
