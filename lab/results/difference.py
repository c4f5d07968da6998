"""Whether a failure is the one that base has, and if not, how it differs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from lab.logs.moved_lines import MovedLines
from lab.logs.output_difference import differences
from lab.results.faults import Fault, new_sites
from lab.results.model import BuildResult, Case, CheckResult

Failure = BuildResult | CheckResult | Case


class _Measure(NamedTuple):
    """A metric in which more is worse. Noisy ones must grow by a share and by an amount."""

    words: str
    unit: str = ""
    share: float = 0.0
    amount: float = 0.0
    only_with: str | None = None
    """It fails only while this other metric is not zero."""


MEASURES = {
    "max_ulp": _Measure("the largest error", " ULP"),
    "over_bound": _Measure("the number of results beyond the bound"),
    "wrong_special": _Measure("the number of wrong NaNs, infinities and signs of zero"),
    "max_abs": _Measure("the largest absolute error"),
    "beyond_tolerance": _Measure("the number of elements that differ"),
    "errors": _Measure("the number of wrong values"),
    "max_diff": _Measure("the largest difference"),
    "max_stack": _Measure("the largest frame", " bytes", only_with="frames_over_limit"),
    "frames_over_limit": _Measure("the number of frames over the limit"),
    "instructions_beyond_baseline": _Measure("the number of instructions beyond the baseline"),
    "instruction_ratio": _Measure("the ratio of instructions", share=0.01),
    "ratio": _Measure("the ratio to the reference", share=0.25),
    "peak_rss": _Measure("the peak of memory", " bytes", share=0.1, amount=4 << 20),
    "growth": _Measure("the growth of memory", " bytes", share=0.5, amount=4 << 20),
    "failure_rate": _Measure("the share of runs that fail", share=1.0, amount=0.3),
}


@dataclass(frozen=True)
class Difference:
    """In how many of the patched side's tries the failure differs from base's, and a text that shows how."""

    tries: Literal["none", "some", "all"]
    text: str | None = None


def difference(
    base: Sequence[Failure], patched: Sequence[Failure], moved: MovedLines, *, cases_changed: bool = False
) -> Difference:
    """Compare the failed tries of the two sides. `cases_changed` says that some cases differ from base."""
    if not all(one.symptoms for one in (*base, *patched)):
        return _by_signature(base, patched)

    changes = list(_changes(base, patched))
    worse = [words for grew, words in changes if grew]
    better = [words for grew, words in changes if not grew]
    olds, news = ([run for one in side for run in one.symptoms] for side in (base, patched))
    modes = {run.compare for run in (*olds, *news)}
    found = differences(
        [run.text for run in olds],
        [run.text for run in news],
        moved,
        ordered=modes == {"sequence"},
        additions_only=modes == {"additions"},
        cut_short=all(run.cut_short for run in (*olds, *news)),
    )
    if not (cases_changed or changes) and all(run.details for run in (*olds, *news)):
        details = differences([run.details for run in olds], [run.details for run in news], moved)
        found = [text or detail for text, detail in zip(found, details, strict=True)]

    runs = iter(found)
    by_try = [next(filter(None, list(islice(runs, len(one.symptoms)))), None) for one in patched]
    brought = (
        "\n".join(f"+ {fault.headline}" for fault in faults_brought(base, one, moved)[:8]) for one in patched
    )
    by_try = [added or other for added, other in zip(brought, by_try, strict=True)]
    text = "\n".join(filter(None, [*worse, *better, next(filter(None, by_try), None)])) or None
    return Difference("all" if worse or all(by_try) else "some" if any(by_try) else "none", text)


def faults_brought(base: Sequence[Failure], patched: Failure, moved: MovedLines) -> list[Fault]:
    """Return the faults that instruments saw in one try of the patched side, and in none of base's."""
    known = (site for one in base for run in one.symptoms for site in run.sites)
    new = new_sites(known, (site for run in patched.symptoms for site in run.sites), moved)
    return [fault for run in patched.symptoms for fault in run.faults if fault.site in new]


def _by_signature(base: Sequence[Failure], patched: Sequence[Failure]) -> Difference:
    """Compare failures by their signatures, for when their output was not kept."""
    known = {one.signature for one in base}
    others = [one for one in patched if one.signature not in known]
    if not others:
        return Difference("none")
    reasons = (base[0].reason, others[0].reason)
    text = "- {}\n+ {}".format(*reasons) if reasons[0] != reasons[1] else "Its error lines are not base's."
    return Difference("all" if len(others) == len(patched) else "some", text)


def _changes(base: Sequence[Failure], patched: Sequence[Failure]) -> Iterator[tuple[bool, str]]:
    """Yield (whether it grew, a description) for each measure that changed by more than its noise."""
    for name in patched[0].symptoms[0].measures:
        old, new = (_values(name, side) for side in (base, patched))
        measure = MEASURES[name]
        if not (old and new) or (measure.only_with and not any(_values(measure.only_with, patched))):
            continue
        spread = 3 * (max(old) - min(old)) if max(old) > min(old) else 0
        noise = max(spread, measure.amount, measure.share * max(old) if measure.share else 0)
        if min(new) > max(old) + noise:
            yield True, _describe_change(measure, "grew", max(old), min(new))
        elif max(new) < min(old) - noise:
            yield False, _describe_change(measure, "fell", min(old), max(new))


def _values(name: str, tries: Sequence[Failure]) -> list[float]:
    values = ((one.metrics or {}).get(name) for one in tries)
    return [value for value in values if isinstance(value, int | float)]


def _describe_change(measure: _Measure, verb: str, old: float, new: float) -> str:
    digits = next((count for count in range(3, 17) if f"{old:.{count}g}" != f"{new:.{count}g}"), 17)
    before, after = (f"{one:,}" if isinstance(one, int) else f"{one:.{digits}g}" for one in (old, new))
    return f"{measure.words} {verb} from {before} to {after}{measure.unit}"
