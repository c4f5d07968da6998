"""Say whether one side of a test does much more work than the other, and in which function."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lab.results.model import Work, WorkChange
from lab.system.text import shorten

_Place = tuple[str, str]
_LEAST_INSTRUCTIONS = 100_000
_LEAST_RATIO = 1.5
_LEAST_SHARE = 0.05
"""Of the work that the test does outside the image's own programs and libraries."""
_NEAR = 0.15
_MOST_FUNCTIONS = 3
_OF_A_TEST = re.compile(
    r"^main$|(?i:^(test\w*|\w*test)$)|::TestBody$|CATCH2_INTERNAL_TEST|DOCTEST_ANON_FUNC|\.Test|::tests?::"
)
_USED_SHARE = 0.15
"""A function works with a kind of vector if that has this share of its instructions."""
_LEFT_SHARE = 0.1
"""It has lost the kind if no more than this share of those is left."""


def factor(change: WorkChange) -> float:
    return max(ratio := change.ratio or 1, 1 / ratio)


def amount(change: WorkChange) -> str:
    """Return words such as `14 times` or `1/14 of`."""
    figure = f"{factor(change):,.0f}" if factor(change) >= 9.95 else f"{factor(change):.1f}"
    return f"{figure} times" if change.is_more else f"1/{figure} of"


def sentence(change: WorkChange, check: str, target: str) -> str:
    function, other = (f"`{shorten(name or '', 100)}`" for name in (change.function, change.instead_of))
    uses = [
        f"{how} {kind.upper()}"
        for how, kind in (("no longer uses", change.lost), ("now uses", change.gained))
        if kind
    ]
    if change.lost and change.gained:
        uses = [f"uses {change.gained.upper()} in place of {change.lost.upper()}"]
    if change.ratio is None:
        return f"{function} {uses[0]} on {target}."
    if change.is_of_test:
        where = f"most of the {'increase' if change.is_more else 'saving'} is in {function}"
        text = f"`{shorten(change.test or check, 80)}` does {amount(change)} the work on {target}; {where}"
        return f"{text}, which {uses[0]}." if uses and not change.instead_of else f"{text}."
    if change.instead_of:
        new, old = (function, other) if change.is_more else (other, function)
        text = f"{new} takes over from {old} on {target}: that is {amount(change)} the work"
        return f"{text}, and {uses[0]}." if uses else f"{text}."
    return f"{function} does {amount(change)} the work on {target}{''.join(f', and {use}' for use in uses)}."


def is_of_image(work: Work) -> bool:
    return work.file.startswith(("/usr/lib/", "/usr/bin/"))


def work_changes(
    test: str | None, base: Sequence[Work], patched: Sequence[Work], *, may_ask_more: bool = False
) -> list[WorkChange]:
    """Return what has changed. With `may_ask_more`, the patched test itself may want other work."""
    before, after = (sum(work.instructions for work in side) for side in (base, patched))
    old, new = _by_place(base), _by_place(patched)
    found = [*_own_growths(base, patched), *map(_reversed, _own_growths(patched, base))]
    if may_ask_more:
        is_driven_alike = all(
            _is_near(_count(old.get(at)), _count(new.get(at))) for at in old | new if _drives(at)
        )
        recompiled = {
            (work.file, work.name) for at, work in new.items() if at in old and old[at].size != work.size
        }
        found = [one for one in found if is_driven_alike and (one.file, one.function) in recompiled]
        if not found:
            return list(filter(None, [vector_change(test, base, patched)]))
    elif not any(one.is_more == (after > before) for one in found):
        whole = _growth(base, patched) if after > before else _growth(patched, base)
        found += [whole if after > before else _reversed(whole)] if whole else []
    return [replace(one, test=test, before=before, after=after) for one in found]


def vector_change(test: str | None, base: Sequence[Work], patched: Sequence[Work]) -> WorkChange | None:
    """Return a function that has lost its vectors. That holds even if the sides had other inputs."""
    now, least = _by_place(patched), _least(base)
    for old in (old for old in base if old.instructions >= least and not is_of_image(old)):
        new = now.get((old.file, old.function))
        if new and new.instructions > old.instructions and (lost := _only_in(old, new)):
            return WorkChange(test=test, function=new.name, file=new.file, lost=lost)
    return None


def _reversed(change: WorkChange) -> WorkChange:
    return replace(change, ratio=1 / (change.ratio or 1), lost=change.gained, gained=change.lost)


def _drives(place: _Place) -> bool:
    return bool(_OF_A_TEST.search(place[1]))


def _is_near(one: float, other: float) -> bool:
    return abs(one - other) <= _NEAR * max(one, other)


def _least(every: Sequence[Work]) -> float:
    """Return how many instructions it takes to matter in a test."""
    return max(
        _LEAST_INSTRUCTIONS, _LEAST_SHARE * sum(work.instructions for work in every if not is_of_image(work))
    )


def _is_steady(one: Work | None, other: Work | None) -> bool:
    """Return whether a function was called as often on both sides, and so was not inlined or split off."""
    return bool(one and other and one.calls and one.calls == other.calls)


def _own_growths(less: Sequence[Work], more: Sequence[Work]) -> Iterator[WorkChange]:
    """Yield the functions that do more in as many calls, beyond what others may have handed to them."""
    old, new, least = _by_place(less), _by_place(more), _least(less)
    losses = {at: work.instructions - _count(new.get(at)) for at, work in old.items()}
    moved = sum(max(0, loss) for at, loss in losses.items() if not _is_steady(old[at], new.get(at)))
    grown = [at for at in new if _is_steady(old.get(at), new[at]) and -losses[at] >= least]
    for place in grown[:_MOST_FUNCTIONS]:
        growth, before, after = -losses[place], old[place], new[place]
        excess = growth if moved < _NEAR * growth else growth - moved
        ratio = after.instructions / (after.instructions - excess)
        if (
            excess >= least
            and ratio >= _LEAST_RATIO
            and not any(_is_near(growth, loss) for loss in losses.values())
        ):
            lost, gained = _only_in(before, after), _only_in(after, before)
            yield WorkChange(
                function=after.name, file=after.file, ratio=ratio, lost=lost, gained=gained, is_own=True
            )


def _growth(less: Sequence[Work], more: Sequence[Work]) -> WorkChange | None:
    """Work that only moves, as by inlining or renaming, adds nothing to the total, and so is no growth."""
    old, new = _by_place(less), _by_place(more)
    before, after = (sum(work.instructions for work in side) for side in (less, more))
    growths = {place: _count(new.get(place)) - _count(old.get(place)) for place in new | old}
    own = sum(work.instructions for work in less if not is_of_image(work))
    if (net := after - before) < max(_LEAST_INSTRUCTIONS, _LEAST_SHARE * own):
        return None
    place = max(growths, key=growths.__getitem__)
    grown, earlier = new[place], old.get(place)
    found = WorkChange(function=grown.name, file=grown.file)
    shrunk = _handed_over(growths, old, _count(earlier))
    if shrunk and not _is_steady(shrunk, new.get((shrunk.file, shrunk.function))):
        earlier, found = shrunk, replace(found, instead_of=shrunk.name)
        ratio = 1 + net / shrunk.instructions
    else:
        left = grown.instructions - min(growths[place], net)
        # The ratio of a function that hardly ran before would be huge, and say nothing.
        ratio = grown.instructions / left if earlier and left > _LEAST_SHARE * own else 0
    if earlier:
        found = replace(found, lost=_only_in(earlier, grown), gained=_only_in(grown, earlier))
    if ratio >= _LEAST_RATIO and grown.function and growths[place] >= net / 3:
        return replace(found, ratio=ratio)
    if after < _LEAST_RATIO * before or not before:
        return None
    return replace(found, ratio=after / before, is_of_test=True)


def _handed_over(growths: Mapping[_Place, int], old: Mapping[_Place, Work], least: int) -> Work | None:
    """Return the function that has given up most of its work, as a kernel does to its fallback."""
    place = min(growths, key=growths.__getitem__)
    loss = -growths[place]
    is_renamed = any(0.9 * loss <= growth <= 1.1 * loss for growth in growths.values())
    is_much = loss > max(least, _count(old.get(place)) / 2, _LEAST_INSTRUCTIONS / 2)
    return old[place] if is_much and not is_renamed else None


def _by_place(every: Sequence[Work]) -> dict[_Place, Work]:
    return {(work.file, work.function): work for work in every}


def _count(work: Work | None) -> int:
    return work.instructions if work else 0


def _kind(work: Work) -> str | None:
    kind = max(work.vector, key=work.vector.__getitem__, default=None)
    return kind if kind and work.vector[kind] >= _USED_SHARE * work.instructions else None


def _only_in(one: Work, other: Work) -> str | None:
    """Return the kind of vector that `one` works with, if `other` hardly uses it."""
    kind = _kind(one)
    if not kind or other.vector.get(kind, 0) > _LEFT_SHARE * one.vector[kind]:
        return None
    return kind if other.vector.get(kind, 0) < _USED_SHARE * other.instructions else None
