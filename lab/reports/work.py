"""What the profiles say: how the change alters the work, and what does not gain from longer vectors."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from lab.reports.cells import Pair, cell_of, pairs
from lab.results.model import CheckResult, Results, Work, WorkChange
from lab.results.patterns import series
from lab.results.work import amount, factor, is_of_image, sentence
from lab.system.text import shorten

TITLE = "Work"
CAVEAT = "Work is the number of instructions that an emulated CPU executed. It is not time."
_HOT_SHARE, _LEAST_INSTRUCTIONS, _SVE_SHARE, _SAME = 0.1, 100_000, 0.1, 0.85
_MOST_BARS, _MOST_CHARTS, _VISIBLE = 8, 24, 0.01


def _profiled(results: Results) -> Iterator[tuple[Pair, CheckResult]]:
    for pair in pairs(results):
        if isinstance(pair.record, CheckResult) and pair.counted:
            yield from [(pair, pair.record)] * bool(pair.record.profile or pair.record.work_changes)


def lines(results: Results) -> list[str]:
    found = [*more(results), *less(results), *unscaled(results)]
    return [*found, CAVEAT] if found else []


def more(results: Results) -> list[str]:
    return _changes(results, is_more=True)


def less(results: Results) -> list[str]:
    return _changes(results, is_more=False)


def _changes(results: Results, *, is_more: bool) -> list[str]:
    """Return a sentence for each function, the largest change first."""
    groups: dict[str, list[tuple[WorkChange, CheckResult]]] = defaultdict(list)
    for _, check in _profiled(results):
        for change in (one for one in check.work_changes if one.is_more == is_more):
            groups[change.function].append((change, check))
    ranked = [sorted(group, key=lambda one: -factor(one[0])) for group in groups.values()]
    return [_sentence(group) for group in sorted(ranked, key=lambda group: -factor(group[0][0]))]


def _sentence(group: list[tuple[WorkChange, CheckResult]]) -> str:
    change, check = group[0]
    text = sentence(change, check.name, _short(check.target))
    others: dict[str, WorkChange] = {}
    for other, its in group:
        others.setdefault(its.target, other)
    del others[check.target]
    rest = (
        _short(name) + (f" ({amount(one).removesuffix(' of')})" if one.ratio else "")
        for name, one in others.items()
    )
    return f"{text} So too on {series(rest, most=8)}." if others else text


def _short(target: str) -> str:
    return target.removeprefix("aarch64/")


def _by_length(results: Results) -> Iterator[tuple[str, str, dict[int, int]]]:
    """Yield each hot function that uses SVE, with its check and its work at each length in bits."""
    groups: dict[Hashable, dict[int, Work]] = defaultdict(dict)
    hot: dict[Hashable, tuple[str, str]] = {}
    for _, check in _profiled(results):
        seen = results.targets[check.target].observed
        own = [work for work in check.profile if not is_of_image(work)]
        least = max(_LEAST_INSTRUCTIONS, _HOT_SHARE * sum(work.instructions for work in own))
        if not (seen and seen.sve_bits and check.outcome == "passed"):
            continue
        for work in own:
            key: Hashable = (check.name, cell_of(check).axes, work.file, work.function)
            if work.vector.get("sve", 0) >= _SVE_SHARE * work.instructions:
                groups[key].setdefault(seen.sve_bits, work)
                hot |= {key: (work.name, check.name)} if work.instructions >= least else {}
    for key, (name, check_name) in hot.items():
        if len(groups[key]) > 1:
            yield name, check_name, {bits: work.instructions for bits, work in sorted(groups[key].items())}


def unscaled(results: Results) -> list[str]:
    found, gains = {}, set()
    for name, check, counts in _by_length(results):
        short, long = min(counts), max(counts)
        if counts[long] >= _SAME * counts[short]:
            is_more = counts[long] * _SAME > counts[short]
            how = f"more work with {long} bits than" if is_more else f"as much work with {long} bits as"
            found[name] = f"`{shorten(name, 100)}` uses SVE, but in `{check}` does {how} with {short}."
        else:
            gains.add(name)  # Then it is the other check that grows with the length.
    return [text for name, text in found.items() if name not in gains]


@dataclass(frozen=True)
class Bar:
    """One count in a chart."""

    label: str
    side: str
    instructions: int
    vector_instructions: int = 0


@dataclass(frozen=True)
class Chart:
    """Groups of bars on one scale."""

    title: str
    groups: dict[str, list[Bar]]
    file: str | None = None

    @property
    def largest(self) -> int:
        return max(bar.instructions for bars in self.groups.values() for bar in bars)


def charts(results: Results) -> list[Chart]:
    """Return the cells whose work changed, then work against vector length, then the other cells."""
    cells = sorted(_profiled(results), key=lambda one: not one[1].work_changes)
    changed = sum(bool(check.work_changes) for _, check in cells)
    functions = [_functions(pair, check) for pair, check in cells[:_MOST_CHARTS]]
    lengths = [
        Chart(
            f"`{name}` in {check}, against vector length",
            {f"{bits} bits": [Bar("", "patched", count)] for bits, count in counts.items()},
        )
        for name, check, counts in _by_length(results)
    ]
    return [*functions[:changed], *lengths[:_MOST_CHARTS], *functions[changed:]]


def _functions(pair: Pair, check: CheckResult) -> Chart:
    sides = [one for one in (pair.base, check) if isinstance(one, CheckResult) and one.profile]
    heaviest = sorted((work for side in sides for work in side.profile), key=lambda work: -work.instructions)
    heaviest = [work for work in heaviest if work.instructions >= _VISIBLE * heaviest[0].instructions]
    groups: dict[str, list[Bar]] = {}
    for name in list(dict.fromkeys(work.name for work in heaviest))[:_MOST_BARS]:
        for side in sides:
            own = [work for work in side.profile if work.name == name]
            counts = sum(work.instructions for work in own), sum(work.vector_instructions for work in own)
            groups.setdefault(name, []).append(Bar(side.side or "", side.side or "patched", *counts))
    return Chart(f"{check.name} on {cell_of(check)}", groups, check.profile_file)
