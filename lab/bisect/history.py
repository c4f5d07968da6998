"""Find the first bad one among commits or versions. Nothing here runs a program."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass

from lab.bisect.model import Outcome

Test = Callable[[str, int], Outcome]
"""Gives a name's outcome. The number is about how many more tests will follow."""


@dataclass(frozen=True)
class Boundary:
    """Where a history goes from good to bad."""

    bad: str
    skipped: tuple[str, ...]
    """The ancestors of `bad` that may have the fault too, oldest first."""
    good: tuple[str, ...]
    """The other parents of all those. Each was tested."""


@dataclass(frozen=True)
class Sequel:
    """What became of a culprit's fault."""

    reverted: Outcome | None
    """That of the bad end with the culprit reverted; None if it can't be."""
    turn: str | None = None
    """The first name at which the revert does not apply, or does not help."""
    mended: str | None = None
    """A descendant that is good."""


class OlderFault(Exception):
    """`name` is bad, though it is an ancestor of the good end."""

    def __init__(self, name: str) -> None:
        self.name = name


def first_bad(parents: Mapping[str, Sequence[str]], test: Test, likely: Collection[str] = ()) -> Boundary:
    """Search the keys of `parents`, which come after their own parents. The last is known to be bad.

    It looks among the `likely` ones first. If that guess is wrong, it costs at most one more test.
    """
    bit = {name: 1 << number for number, name in enumerate(parents)}
    ancestors: dict[str, int] = {}
    for name, own in parents.items():
        ancestors[name] = bit[name]
        for parent in own:
            ancestors[name] |= ancestors.get(parent, 0)

    bad = [*parents][-1]
    known: dict[str, Outcome] = {}
    # With more than half, even a right guess could cost a test.
    guessed = sum(bit[name] for name in {*likely} & bit.keys()) if 2 * len(likely) <= len(bit) else 0
    while True:
        suspects = ancestors[bad]
        for name, outcome in known.items():
            # A good descendant of `bad` has lost the fault again, and clears nobody.
            if outcome == "good" and name in bit and not ancestors[name] & bit[bad]:
                suspects &= ~ancestors[name]
        places = {
            name: (ancestors[name] & suspects).bit_count()
            for name in parents
            if suspects & bit[name] and name != bad
        }
        skipped, before = _behind(bad, parents, known)
        chosen, left = None, _halvings(len(places) + 1) - 1
        if (count := (guessed & suspects).bit_count()) and not places.keys() & known.keys():
            behind = {name: (ancestors[name] & suspects & guessed).bit_count() for name in places}
            chosen = _by_guess(places, behind, count, most=2 ** (_halvings(len(bit)) - len(known)))
            left = min(left, _halvings(count))
        # A parent that was only inferred to be good is tested too.
        chosen = chosen or _most_telling(places, known)
        if chosen := chosen or next((one for one in before if one not in known), None):
            known[chosen] = test(chosen, max(0, left))
            before = [chosen]
        if worse := next((one for one in before if known[one] == "bad"), None):
            if worse not in parents:
                raise OlderFault(worse)
            bad = worse
        elif not chosen:
            return Boundary(bad, tuple(sorted(skipped, key=lambda one: bit.get(one, 0))), tuple(before))


def follow(
    parents: Mapping[str, Sequence[str]],
    culprit: str,
    test: Test,
    tested: Callable[[str], bool],
    test_reverted: Test,
    can_revert: Callable[[str], bool],
) -> Sequel:
    """See whether the fault of `culprit` lasts to the bad end, or was mended before one like it came.

    That takes at most two tests, unless the bad end fails with the culprit reverted.
    """
    later: dict[str, list[str]] = {}
    for name, own in parents.items():
        if kept := [parent for parent in own if parent == culprit or parent in later]:
            later[name] = kept
    end = [*parents][-1]
    reverted = test_reverted(end, 0) if can_revert(end) else None
    if reverted == "good":
        return Sequel(reverted)

    def still_helps(name: str, left: int) -> Outcome:
        if name == culprit or (reverted is None and can_revert(name)):
            return "good"
        return test_reverted(name, left) if reverted else "bad"

    # The fault is likeliest to be gone where the revert stops applying, or stops helping.
    turn = None if reverted == "skip" else first_bad(later, still_helps)
    suspects = [*turn.good, turn.bad] if turn else []
    places = {name: place for place, name in enumerate(later, 1) if name != end}
    if mended := next((name for name in places if tested(name) and test(name, 0) == "good"), None):
        return Sequel(reverted, mended=mended)
    for _ in range(1 if reverted == "skip" else 2):
        known = {name for name in places if tested(name)}
        chosen = next((one for one in suspects if one in places and one not in known), None)
        if (chosen := chosen or _most_telling(places, known)) and test(chosen, 0) == "good":
            return Sequel(reverted, mended=chosen)
    return Sequel(reverted, turn.bad if turn else None)


def beyond(parents: Mapping[str, Sequence[str]], good: str) -> dict[str, Sequence[str]]:
    """Return the history without `good` and its ancestors."""
    cleared = {good}
    for name in reversed([*parents]):
        cleared.update(parents[name] if name in cleared else ())
    return {name: own for name, own in parents.items() if name not in cleared}


def _halvings(count: int) -> int:
    return (count - 1).bit_length()


def _by_guess(places: Mapping[str, int], behind: Mapping[str, int], count: int, most: float) -> str | None:
    """Return the name that halves the `count` likely ones, and leaves at most `most` suspects either way."""
    total = len(places) + 1

    def cost(name: str) -> tuple[int, int]:
        older, newer = behind[name], count - behind[name]
        return max(older, newer), older * places[name] + newer * (total - places[name])

    allowed = (name for name, place in places.items() if max(place, total - place) <= most)
    return min(allowed, key=cost, default=None)


def _most_telling(places: Mapping[str, int], known: Container[str]) -> str | None:
    """Return the untested name that is furthest from both ends and from every skip, which come in runs."""
    marks = sorted({0, len(places) + 1, *(place for name, place in places.items() if name in known)})

    def room(name: str) -> int:
        after = bisect_left(marks, places[name])
        return min(marks[after] - places[name], places[name] - marks[after - 1])

    return max((name for name in places if name not in known), key=room, default=None)


def _behind(
    bad: str, parents: Mapping[str, Sequence[str]], known: Mapping[str, Outcome]
) -> tuple[list[str], list[str]]:
    """Return the skipped names that lead up to `bad`, and the other parents of those and of `bad`."""
    reached = list(parents[bad])
    for name in reached:
        if known.get(name) == "skip":
            reached += [parent for parent in parents.get(name, ()) if parent not in reached]
    skipped = [name for name in reached if known.get(name) == "skip"]
    return skipped, [name for name in reached if name not in skipped]
