"""Find the smallest set of hunks, flags, files or functions that fails. Nothing here runs a program."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, combinations, islice

from lab.bisect.model import Outcome

Subset = frozenset[int]
Test = Callable[[Subset, int], Outcome]
"""Gives a subset's outcome, and remembers it. The number is about how many more tests will follow."""

_MOST_COMBINATIONS = 40
_MOST_OTHER_CAUSES = 4
_ENTANGLED = 3


@dataclass(frozen=True)
class Smallest:
    """A failing set that has no failing part, with the passing sets that show it."""

    culprits: Subset
    passing: tuple[Subset, ...]
    """Each is the culprits but one, or for a single culprit all the others. The last resort is nothing."""
    supporting: Subset
    """The culprits without which the others don't build, or fail in another way."""
    rest: Outcome
    """That of all the items but the culprits."""
    other_causes: Subset
    """If the rest is bad: what else must go for it to pass. It is empty if that is many."""


class NoCulprit(Exception):
    """The items don't carry the difference: `subset`, which is all or none of them, is not as its end is."""

    def __init__(self, subset: Subset) -> None:
        self.subset = subset


def smallest(count: int, test: Test) -> Smallest:
    """Search the items numbered from 0. One culprit takes ⌈log2 `count`⌉ + 2 tests besides the ends."""
    everything, nothing = frozenset(range(count)), Subset()
    culprits = _minimal(everything, test)
    if culprits is None:
        raise NoCulprit(everything)
    rest, others = test(everything - culprits, 0), nothing
    if rest != "good" and test(nothing, 0) != "good":
        raise NoCulprit(nothing)
    if rest != "good" and (cure := _cure(everything, test)):
        # An item can fail alone only because it lacks its counterpart. The real culprit must also go.
        if not culprits & cure:
            culprits = _around(cure, everything, test)
            rest = test(everything - culprits, 0)
        others = cure - culprits if rest == "bad" else nothing
    if len(culprits) == 1:
        return Smallest(
            culprits, (everything - culprits if rest == "good" else nothing,), nothing, rest, others
        )
    supporting = frozenset(item for item in culprits if test(culprits - {item}, 0) != "good")
    passing = tuple(culprits - {item} for item in sorted(culprits - supporting))
    if not passing and test(nothing, 0) != "good":
        raise NoCulprit(nothing)
    return Smallest(culprits, passing or (nothing,), supporting, rest, others)


def _cure(everything: Subset, test: Test) -> Subset | None:
    """Return a smallest set without which the others pass."""

    def cures(removed: Subset, left: int) -> Outcome:
        return "bad" if test(everything - removed, left) == "good" else "good"

    # From the last item back, what is left is a prefix, and the first search has tested those.
    return _without_pairs(_minimal(everything, cures, most=_MOST_OTHER_CAUSES, reverse=True), cures)


def _around(cure: Subset, everything: Subset, test: Test) -> Subset:
    """Return a smallest bad set whose failure needs some of `cure`."""

    def completes(others: Subset, left: int) -> Outcome:
        return "bad" if test(others | cure, left) == "bad" and test(others, left) == "good" else "good"

    if test(cure, 0) == "bad":
        return _trimmed(cure, test)
    others = _without_pairs(_minimal(everything - cure, completes), completes)
    return _trimmed(others | cure if others else everything, test)


def _without_pairs(bad: Subset | None, test: Test) -> Subset | None:
    """Return one or two items of `bad` that are bad too. The others may be pairs that only go together."""
    parts = (frozenset(part) for size in (1, 2) for part in combinations(sorted(bad or ()), size))
    return next((part for part in islice(parts, _MOST_COMBINATIONS) if test(part, 0) == "bad"), bad)


def _minimal(items: Subset, test: Test, most: float = math.inf, *, reverse: bool = False) -> Subset | None:
    """Return a smallest bad part of `items`, or None if they are not bad or it has more than `most`.

    The last item of the shortest bad prefix is needed. The search goes on among those before it.
    """
    needed, rest = Subset(), sorted(items, reverse=reverse)
    while rest and len(needed) < most:
        low, high = 0, len(rest)
        while high - low > 1:
            middle = (low + high) // 2
            is_bad = test(needed.union(rest[:middle]), math.ceil(math.log2(high - low)) + 1) == "bad"
            low, high = (low, middle) if is_bad else (middle, high)
        if test(needed.union(rest[:high]), 2) != "bad":
            return None
        needed, rest = needed | {rest[high - 1]}, rest[: high - 1]
        if (outcome := test(needed, 1)) == "bad":
            return _trimmed(needed, test)
        # No prefix builds that cuts through a rename, so each of its many hunks would seem to be needed.
        if outcome == "skip" and len(needed) == _ENTANGLED and (part := _bad_slice(needed.union(rest), test)):
            return _minimal(part, test)
    return None


def _bad_slice(items: Subset, test: Test) -> Subset | None:
    """Return the first bad one among the halves of `items`, then their quarters, and so on."""
    order, size = sorted(items), len(items)
    while size > 1:
        size = (size + 1) // 2
        for start in range(0, len(order), size):
            if test(part := frozenset(order[start : start + size]), len(order) // size) == "bad":
                return part
    return None


def _trimmed(bad: Subset, test: Test) -> Subset:
    """Drop what `bad` can do without: single items, and groups that build only together."""
    if len(bad) == 1:
        return bad
    supporting = []
    for number, item in enumerate(sorted(bad)):
        if (outcome := test(bad - {item}, len(bad) - number)) == "bad":
            return _trimmed(bad - {item}, test)
        if outcome == "skip":
            supporting.append(item)
    groups = chain.from_iterable(combinations(supporting, size) for size in range(len(supporting) - 1))
    for kept in islice(groups, _MOST_COMBINATIONS):
        if (part := bad.difference(supporting).union(kept)) and test(part, len(supporting)) == "bad":
            return _trimmed(part, test)
    return bad
