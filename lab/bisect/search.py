"""The base class of searches, and the two ways to search: along a history, and among the parts of a set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import ClassVar

from lab.bisect import history, subsets
from lab.bisect.model import Culprit, Inconclusive
from lab.bisect.start import Answer, Candidate, Start
from lab.bisect.steps import Steps
from lab.bisect.subsets import Smallest, Subset
from lab.results.patterns import series

_MOST_LISTED = 20


class Search(ABC):
    """One thing to search over. Making it finds the ends, and raises UsageError if there are none."""

    key: ClassVar[str]
    figures_vary: ClassVar[bool] = False
    """Whether a failure with other numbers is the same one, as for a part of the run's own difference."""

    def __init__(self, start: Start) -> None:
        self.start = start

    @classmethod
    @abstractmethod
    def fits(cls, start: Start) -> bool:
        """Return whether to choose this search when the user names none."""

    @abstractmethod
    def find(self, steps: Steps) -> Answer:
        """Run the ends, search, and prove the answer. Raises Inconclusive if there is none."""


def along_history(
    steps: Steps,
    parents: Mapping[str, Sequence[str]],
    make: Callable[[str], Candidate],
    describe: Callable[[str], Culprit],
    likely: Collection[str] = (),
) -> history.Boundary:
    """Return the proved first bad key of `parents`. Raises Inconclusive if skips leave a range."""
    try:
        found = history.first_bad(parents, lambda name, left: steps.test(make(name), left), likely)
    except history.OlderFault as older:
        raise Inconclusive(
            f"{make(older.name)} fails too, though it is an ancestor of the good end.",
            "The fault is older, and the good end has a fix for it. Name an older --good.",
        ) from None
    for name in found.good:
        steps.prove(make(name), make(found.bad))
    if not (found.skipped or found.good):
        raise Inconclusive(f"{make(found.bad)} fails too, and has no parent to set it against.")
    if not found.skipped:
        return found
    skipped = [make(name) for name in found.skipped]
    steps.require_no_lab_error(skipped)
    listed = [f"  {one}: {steps.describe(one)}" for one in (*skipped, make(found.bad))]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED - 2 : -1] = [f"  … and {len(listed) - _MOST_LISTED + 1} more"]
    raise Inconclusive(
        f"The first bad one is among these {len(skipped) + 1}:",
        *listed,
        *steps.hint(skipped),
        range=tuple(map(describe, (*found.skipped, found.bad))),
    )


class Parts:
    """Named parts of a difference, and the candidate that has each subset of them."""

    def __init__(self, noun: str, names: Sequence[str], make: Callable[[Subset, str], Candidate]) -> None:
        """`make` takes a subset and its label."""
        self._noun, self._names = noun, names
        self.everything = frozenset(range(len(names)))
        self.candidate = cache(lambda subset: make(subset, self._label(subset)))

    def search(self, steps: Steps) -> Smallest:
        """Return the proved smallest failing subset."""
        try:
            found = subsets.smallest(
                len(self._names), lambda one, left: steps.test(self.candidate(one), left)
            )
        except subsets.NoCulprit as why:
            end = self.candidate(why.subset)
            steps.require_no_lab_error([end])
            raise Inconclusive(
                f"The {self._noun} don't make the difference. With {end}, {steps.describe(end)}.",
                *steps.hint([end]),
            ) from None
        steps.require_no_lab_error(self.candidate(found.culprits - {one}) for one in found.supporting)
        for subset in found.passing:
            steps.prove(self.candidate(subset), self.candidate(found.culprits))
        return found

    def answer(self, found: Smallest, culprits: Iterable[Culprit], lines: Iterable[str]) -> Answer:
        notes = []
        if found.supporting:
            names = self.names(found.supporting, "or")
            notes.append(f"Without {names}, the others don't build, or fail in another way.")
        if found.rest == "bad":
            others = f" It passes without {self.names(found.other_causes)} as well." * bool(
                found.other_causes
            )
            notes.append(f"This is not the only cause: the other {self._noun} fail too.{others}")
        return Answer(
            culprits=tuple(culprits),
            lines=tuple(lines),
            failing=self.candidate(found.culprits),
            passing=tuple(self._control(subset, found.culprits) for subset in found.passing),
            notes=tuple(notes),
        )

    def names(self, subset: Subset, last: str = "and") -> str:
        return series((self._names[number] for number in sorted(subset)), last)

    def _control(self, subset: Subset, culprits: Subset) -> Candidate:
        """Return a passing candidate, named so that it can be set against the `culprits`."""
        candidate = self.candidate(subset)
        if subset and subset == self.everything - culprits:
            return replace(candidate, label=f"all the {self._noun} but {self.names(culprits)}")
        return candidate

    def _label(self, subset: Subset) -> str:
        count, left_out = len(self._names), self.everything - subset
        if not subset:
            return f"none of the {self._noun}"
        if len(subset) <= 2 and (len(subset) <= len(left_out) or not left_out):
            return f"only {self.names(subset)}"
        if len(left_out) in (1, 2):
            return f"all the {self._noun} but {self.names(left_out)}"
        return f"{len(subset)} of the {count} {self._noun}"
