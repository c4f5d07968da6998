"""The faults that instruments see, and which of them base lacks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import filterfalse

from lab.logs.moved_lines import MovedLines


@dataclass(frozen=True)
class Site:
    """What tells one fault from another."""

    kind: str
    places: tuple[str, ...] = ()
    """Each is `FILE:LINE`, or a function where that is not known. A race has two."""
    object: str = ""
    """The memory that it is about. One helper may have an old fault on one object, and a new on another."""
    traits: str = field(default="", compare=False)
    """What stays when its code is rearranged, such as the sizes of the access and of the block."""
    stacks: tuple[tuple[str, ...], ...] = field(default=(), compare=False)
    """For each place, its function and the callers of that."""


@dataclass(frozen=True)
class Fault:
    """One error of the software that an instrument saw."""

    headline: str
    cause: str
    """The headline without what depends on the CPU or on chance. Signatures rest on it."""
    report: str
    mark: str
    """A piece of what the program printed, by which the case that had the fault is found."""
    site: Site
    from_output: bool = False
    """It was read from the check's output, where other text may look like a report."""
    cases: frozenset[str] = frozenset()
    """Those that are known to have had it, whatever they printed."""
    process: str = ""


def made_by(stack: Iterable[str]) -> str:
    """Return the `object` that is a block, by the callers too, since a helper may allocate every block."""
    return f"a block from {' in '.join(list(dict.fromkeys(stack))[:3])}"


def distinct(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    """Return the first fault of each site."""
    first: dict[Site, Fault] = {}
    for fault in faults:
        first.setdefault(fault.site, fault)
    return tuple(first.values())


def new_sites(base: Iterable[Site], patched: Iterable[Site], moved: MovedLines) -> list[Site]:
    """Return the `patched` sites that are left when each of base's has excused the one most like it."""
    left = list(dict.fromkeys(patched))
    named = "\n".join(text for site in left for text in (*site.places, site.object))
    olds = list(dict.fromkeys(base))

    @cache
    def places(old: Site) -> set[str]:
        return {moved.follow(place, named) for place in old.places}

    is_edited, is_one_sided = cache(moved.is_edited), cache(moved.is_one_sided)

    def homes(site: Site) -> set[str]:
        """The innermost functions that both sides have, since a change may extract, inline or rename one."""
        return {next(filterfalse(is_one_sided, stack), "") for stack in site.stacks}

    def is_in_place(old: Site, new: Site) -> bool:
        # An edited line is followed to the one most like it, which may be another function's.
        is_astray = any(map(is_edited, old.places)) and homes(old) != homes(new)
        return places(old) == set(new.places) and not is_astray

    def is_same(old: Site, new: Site) -> bool:
        return is_in_place(old, new) and moved.follow(old.object, named) == new.object

    def is_rearranged(old: Site, new: Site) -> bool:
        """Whether two of the three hold. Its object may have another name."""
        looks_alike = old.traits == new.traits and (bool(old.traits) or homes(old) == homes(new))
        return sum((is_in_place(old, new), looks_alike, any(map(is_edited, old.places)))) >= 2

    for is_like in (is_same, is_rearranged):
        for new in list(left):
            if twin := next((old for old in olds if old.kind == new.kind and is_like(old, new)), None):
                olds.remove(twin)
                left.remove(new)
    return left
