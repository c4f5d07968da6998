"""Say in words what some cells share, and no more than the cells that ran support."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from lab.results.model import TargetResult

# Features come in bundles. Where several part the CPUs equally well, those that code dispatches on go first.
_WELL_KNOWN = ("sve", "sve2", "dotprod", "i8mm", "bf16", "fp16", "lse", "avx512f", "avx2", "avx", "fma")


@dataclass(frozen=True)
class Place:
    """A cell, without its side."""

    target: str
    axes: tuple[tuple[str, str | None], ...] = ()

    def __str__(self) -> str:
        return " ".join([self.target, *(setting(axis, value) for axis, value in self.axes)])


def setting(axis: str, value: str | None) -> str:
    return f"{axis}={'null' if value is None else value}"


def series(words: Iterable[str], last: str = "and", most: int = 8) -> str:
    """`a, b and c`, with a count for those after the first `most`."""
    items = list(words)
    if len(items) > most:
        items[most:] = [f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def pattern(hit: Sequence[Place], rest: Collection[Place], targets: Mapping[str, TargetResult]) -> str:
    """Finish a sentence such as "fails ...".

    `hit` are the cells where it happened, and `rest` those that ran without it. A cell that was skipped,
    blocked or lost belongs in neither.
    """
    if not rest:
        return (
            f"on {hit[0]}, the only cell that ran" if len(hit) == 1 else f"in all {len(hit)} cells that ran"
        )

    alike = list(rest)
    settings = []
    for axis in dict.fromkeys(axis for place in hit for axis, _ in place.axes):
        values = list(dict.fromkeys(dict(place.axes).get(axis) for place in hit))
        if any(dict(place.axes).get(axis) not in values for place in rest):
            shown = ["null" if value is None else value for value in values]
            settings.append(f"{axis}={series(shown, 'or')}")
            alike = [place for place in alike if dict(place.axes).get(axis) in values]

    # A CPU that ran only with other settings says nothing of whether the CPU matters.
    struck = list(dict.fromkeys(place.target for place in hit))
    spared = {place.target for place in alike} - set(struck)
    exact = all(place.target in spared for place in alike)

    count = f"{len(hit)} of {len(hit) + len(rest)} cells"
    words = [_cpus(struck, spared, targets)] if spared else []
    if settings:
        words.append(("with " if words else "only with ") + series(settings))
    if not words:
        return f"in {count}: {series(map(str, hit), most=4)}"
    return f"{' '.join(words)} ({count}{'' if exact else '; not in every such cell'})"


def _cpus(struck: list[str], spared: set[str], targets: Mapping[str, TargetResult]) -> str:
    by_name = f"only on {series(struck)}"
    probed = {name: target.observed for name, target in targets.items() if target.observed}
    if not probed.keys() >= {*struck, *spared}:
        return by_name
    bad = [probed[name] for name in struck]
    arches = {cpu.arch for cpu in bad}
    good = [probed[name] for name in spared if probed[name].arch in arches]
    if not good:
        return f"only on {series(sorted(arches))}" if len(bad) > len(arches) else by_name
    if len(arches) > 1:
        return by_name

    # One real CPU differs from the others in much more than its vector length.
    lengths = {cpu.sve_bits or 0 for cpu in bad}
    other_lengths = {cpu.sve_bits for cpu in good if cpu.sve_bits}
    general = len(bad) > 1 or struck[0].endswith(f"/sve{bad[0].sve_bits}")
    if general and all(lengths) and other_lengths and not lengths & other_lengths:
        return f"only at {series(f'SVE-{bits}' for bits in sorted(lengths))}"
    if len(bad) == 1:
        return by_name

    pages = {cpu.page_size for cpu in bad}
    if len(pages) == 1 and not pages & {cpu.page_size for cpu in good}:
        return f"only on CPUs with {pages.pop() // 1024} KiB pages"
    bad_features = [set(cpu.features) for cpu in bad]
    good_features = [set(cpu.features) for cpu in good]
    every = "every CPU" if len(good) == len(spared) else f"every {bad[0].arch} CPU"
    if lacking := set.intersection(*good_features) - set.union(*bad_features):
        return f"on {every} without {_features(lacking, 'or')}"
    if having := set.intersection(*bad_features) - set.union(*good_features):
        return f"on {every} with {_features(having, 'and')}"
    return by_name


def _features(names: set[str], last: str) -> str:
    ordered = [name for name in _WELL_KNOWN if name in names] + sorted(names.difference(_WELL_KNOWN))
    return series(ordered[:3], last) + (", among others" if ordered[3:] else "")
