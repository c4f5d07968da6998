"""Describe what some cells have in common, going only by the cells that ran."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from lab.results.model import TargetResult
from lab.targets.architectures import VECTOR_LENGTHS
from lab.targets.model import Observed, lengths

# Features come in bundles. Where several part the CPUs equally well, those that code dispatches on go first.
_WELL_KNOWN = (
    *("sme", "sve", "sve2", "dotprod", "i8mm", "bf16", "fp16", "lse"),
    *("avx512f", "avx2", "avx", "fma"),
)


@dataclass(frozen=True)
class CellKey:
    """A target and its axis values, which base and patched share."""

    target: str
    axes: tuple[tuple[str, str | None], ...] = ()

    def __str__(self) -> str:
        return " ".join([self.target, *(setting(axis, value) for axis, value in self.axes)])


def setting(axis: str, value: str | None) -> str:
    return f"{axis}={'null' if value is None else value}"


def series(words: Iterable[str], last: str = "and", most: int = 8) -> str:
    """Join `words` as `a, b and c`, with a count in place of those after the first `most`."""
    items = list(words)
    if len(items) > most:
        items[most:] = [f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def pattern(hit: Sequence[CellKey], rest: Collection[CellKey], targets: Mapping[str, TargetResult]) -> str:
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
    for axis in dict.fromkeys(axis for cell in hit for axis, _ in cell.axes):
        values = list(dict.fromkeys(dict(cell.axes).get(axis) for cell in hit))
        if any(dict(cell.axes).get(axis) not in values for cell in rest):
            shown = ["null" if value is None else value for value in values]
            settings.append(f"{axis}={series(shown, 'or')}")
            alike = [cell for cell in alike if dict(cell.axes).get(axis) in values]

    # A CPU that ran only with other settings says nothing of whether the CPU matters.
    affected = list(dict.fromkeys(cell.target for cell in hit))
    unaffected = {cell.target for cell in alike} - set(affected)
    exact = all(cell.target in unaffected for cell in alike)

    count = f"{len(hit)} of {len(hit) + len(rest)} cells"
    words = [_cpus(affected, unaffected, targets)] if unaffected else []
    if settings:
        words.append(("with " if words else "only with ") + series(settings))
    if not words:
        return f"in {count}: {series(map(str, hit), most=4)}"
    return f"{' '.join(words)} ({count}{'' if exact else '; not in every such cell'})"


def _cpus(affected: list[str], unaffected: set[str], targets: Mapping[str, TargetResult]) -> str:
    by_name = f"only on {series(affected)}"
    probed = {name: target.observed for name, target in targets.items() if target.observed}
    if not probed.keys() >= {*affected, *unaffected}:
        return by_name
    bad = [probed[name] for name in affected]
    arches = {cpu.arch for cpu in bad}
    good = [probed[name] for name in unaffected if probed[name].arch in arches]
    if not good:
        return f"only on {series(sorted(arches))}" if len(bad) > len(arches) else by_name
    if len(arches) > 1:
        return by_name

    if words := _vector_lengths(affected, bad, good):
        return words
    if len(bad) == 1:
        return by_name

    pages = {cpu.page_size for cpu in bad}
    if len(pages) == 1 and not pages & {cpu.page_size for cpu in good}:
        return f"only on CPUs with {pages.pop() // 1024} KiB pages"
    bad_features = [set(cpu.features) for cpu in bad]
    good_features = [set(cpu.features) for cpu in good]
    every = "every CPU" if len(good) == len(unaffected) else f"every {bad[0].arch} CPU"
    lacking = set.intersection(*good_features) - set.union(*bad_features)
    names = lacking or set.intersection(*bad_features) - set.union(*good_features)
    # Where several features part the CPUs alike, a few CPUs are better told by name.
    if not names or (len(names) > 1 and len(bad) <= 3):
        return by_name
    likeliest = next((name for name in _WELL_KNOWN if name in names), min(names))
    return f"on {every} {'without' if lacking else 'with'} {likeliest}"


def _vector_lengths(affected: list[str], bad: list[Observed], good: list[Observed]) -> str | None:
    """Name the lengths that set the `bad` CPUs apart. SME comes first, since its CPUs have SVE too."""
    if not (name := next((one for one in VECTOR_LENGTHS if all(one in lengths(cpu) for cpu in bad)), None)):
        return None
    theirs = sorted({lengths(cpu)[name] for cpu in bad})
    others = {lengths(cpu)[name] for cpu in good if name in lengths(cpu)}
    # One real CPU differs from the others in much more than its vector length.
    general = len(bad) > 1 or affected[0].endswith(f"/{name.lower()}{theirs[0]}")
    if not general or not others or others.intersection(theirs):
        return None
    if theirs[1:] and tuple(theirs) == VECTOR_LENGTHS[name][-len(theirs) :]:
        return f"with {name} from {theirs[0]} bits up"
    return f"only at {series(f'{name}-{bits}' for bits in theirs)}"
