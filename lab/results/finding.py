"""A check kind's result for one run of a check."""

from dataclasses import dataclass, field
from typing import Literal

from lab.results.exit import Exit
from lab.results.model import Case, Fact, Metrics, Series, Symptoms


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A check kind's result. The judge adds `xfail`, reruns, the backtrace and the verdict."""

    outcome: Literal["passed", "failed", "skipped", "error"]
    reason: str | None = None
    signal: str | None = None
    excerpt: str | None = None
    """None lets the executor find the first error in the log."""
    cause: str | None = None
    """What the signature is made from, where `reason` and `excerpt` hold figures that vary between runs."""
    symptoms: Symptoms | None = None
    """What to compare with base's failure. By default the whole output, or with `cause` the excerpt."""
    status_only: bool = False
    """`reason` is an exit status, which a signal in the log would explain better."""
    metrics: Metrics = field(default_factory=dict)
    cases: tuple[Case, ...] = ()
    series: tuple[Series, ...] = ()
    notes: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()
    lacks_reference: bool = False

    @classmethod
    def without_reference(cls, failure: str | None) -> "Finding":
        """Return the finding for a cell whose command worked, while its reference cell's failed."""
        reason = f"nothing to compare with: the reference cell's command failed ({failure})"
        return cls(outcome="failed", reason=reason, excerpt=reason, lacks_reference=True)

    @classmethod
    def of(cls, exit: Exit) -> "Finding":
        """Return a pass or a failure, according to how a command ended."""
        return cls(
            outcome="passed" if exit.ok else "failed",
            reason=exit.reason,
            signal=exit.signal,
            status_only=not (exit.ok or exit.signal or exit.stopped),
        )
