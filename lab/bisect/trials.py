"""Decide how often to try each candidate, so that chance makes no culprit. Nothing here runs a program."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from lab.bisect.model import Inconclusive, Outcome

T = TypeVar("T", bound=Hashable)

MOST_TRIES = 60
_TRIES_TO_REPRODUCE = 10
# If two candidates are equally flaky, the chance that so many failures all fall on one is under 1 in 1,000.
_FLAKY_FAILURES = 10
# How likely a flaky candidate may be to pass every try of a step. The proof catches those that do.
_MISSED = 0.01


class Unsteady(Exception):
    """A proof went against earlier outcomes. The search should start again, and will try more often."""


class Trials(Generic[T]):
    """The outcomes of each candidate's tries. `attempt` makes the try with a given number, from 1."""

    def __init__(self, attempt: Callable[[T, int], Outcome], *, at_ends: int = 3, in_proof: int = 5) -> None:
        self._attempt, self._at_ends, self._in_proof = attempt, at_ends, in_proof
        self.seen: dict[T, list[Outcome]] = defaultdict(list)
        self.tries = 1
        """How often a candidate must pass to be good. It is more than 1 once the check has been flaky."""

    def outcome(self, candidate: T) -> Outcome:
        """Return whether `candidate` has the failure. One failure is enough, and a pass may take several."""
        seen = self.seen[candidate]
        while len(seen) < self.tries and set(seen) <= {"good"}:
            self._first(candidate, len(seen) + 1)
        return "bad" if "bad" in seen else seen[0]

    def reproduces(self, bad: T) -> bool:
        """Return whether `bad` has the failure. If it passes, it gets some more tries."""
        for count in range(1, _TRIES_TO_REPRODUCE + 1):
            if self._first(bad, count)[-1] != "good":
                break
        return "bad" in self.seen[bad]

    def check_ends(self, good: T, bad: T) -> None:
        """Raise Inconclusive if chance could explain that `bad` has the failure and `good` does not."""
        if self._differ(good, bad, self._at_ends):
            return
        if "bad" in self.seen[good]:
            raise Inconclusive(f"The check is flaky: the good end, {good}, sometimes fails too.")
        raise Inconclusive(
            f"The check is too flaky to search with: the bad end, {bad}, {self.tally(bad)}.",
            "Give the check a `repeat`, so that it fails more often, and run it again.",
        )

    def prove(self, good: T, bad: T) -> None:
        """Raise Unsteady unless more tries show that `bad` has the failure and `good` does not."""
        if not self._differ(good, bad, self._in_proof):
            raise Unsteady

    def tally(self, candidate: T) -> str:
        seen = self.seen[candidate]
        verb, count = ("fails", seen.count("bad")) if "bad" in seen else ("passes", seen.count("good"))
        return f"{verb} in {count} of {len(seen)} tries"

    def _first(self, candidate: T, count: int) -> list[Outcome]:
        seen = self.seen[candidate]
        while len(seen) < count:
            seen.append(self._attempt(candidate, len(seen) + 1))
        return seen[:count]

    def _differ(self, good: T, bad: T, steady: int) -> bool:
        """Try the two in turn, until chance can't explain that only `bad` fails."""
        differ = False
        for count in range(1, MOST_TRIES + 1):
            rounds = list(zip(self._first(good, count), self._first(bad, count), strict=True))
            if "bad" in self.seen[good]:
                break
            telling = rounds.count(("good", "bad"))
            is_steady = self.tries == 1 and "good" not in self.seen[bad]
            if differ := telling >= (steady if is_steady else _FLAKY_FAILURES):
                break
        for seen in (self.seen[good], self.seen[bad]):
            if "bad" in seen and "good" in seen:
                passing = (seen.count("good") + 1) / (seen.count("good") + seen.count("bad") + 1)
                self.tries = max(self.tries, min(MOST_TRIES, math.ceil(math.log(_MISSED, passing))))
        return differ
