"""Group a run's failures and fixes by cause, each with the cells where it occurs and one example."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from lab.checks.suites.parsing import SUBTEST_FAILED
from lab.logs.signature import normalize
from lab.reports.cells import Pair, cell_of, pairs
from lab.reports.grid import Tone
from lab.results.blame import hints
from lab.results.conclusion import Standing, standing
from lab.results.instrumented import LOOSE_FAULT
from lab.results.model import (
    AnyRecord,
    BuildResult,
    Case,
    CheckResult,
    Metrics,
    Results,
)
from lab.results.patterns import CellKey, pattern, series
from lab.results.verdict import silent_pass

TITLES: dict[Standing, str] = {
    "broke": "Broken by the change",
    "failed": "Failures",
    "lab": "The lab's own errors, which say nothing of the software",
    "flaky": "Flaky: the outcome changed between reruns",
    "fixed": "Fixed by the change",
    "before": "Failures that were there before",
}
TONES: dict[Standing, Tone] = {
    "broke": "bad",
    "failed": "bad",
    "lab": "lab",
    "flaky": "warn",
    "fixed": "good",
    "before": "warn",
}
# By `_event`: the verb for one subject, and for several.
_VERBS = {
    "regressed": ("regressed", "regressed"),
    "failing-differently": ("fails differently than before", "fail differently than before"),
    "missing": ("is missing", "are missing"),
    "new": ("is new and fails", "are new and fail"),
    "flaky": ("is flaky", "are flaky"),
    "fixed": ("is fixed", "are fixed"),
    "still-failing": ("still fails", "still fail"),
    "xpassed": ("passes unexpectedly", "pass unexpectedly"),
    "failed": ("fails", "fail"),
}
_MOST_OTHERS = 9
_WORST = {"worst_input": "input", "worst_lane": "lane", "worst_result": "result", "worst_exact": "exact"}

# The cells of each build and check, by its type and name.
_Ran = dict[tuple[type, str], list[tuple[CellKey, Pair]]]


@dataclass(frozen=True)
class Occurrence:
    """A build, check or case in one cell."""

    record: AnyRecord
    case: Case | None = None

    @property
    def item(self) -> AnyRecord | Case:
        return self.case or self.record

    @property
    def subject(self) -> str:
        if isinstance(self.record, BuildResult):
            return "build" if self.record.name == "build" else f"build {self.record.name}"
        return f"{self.record.name}: {self.case.name}" if self.case else self.record.name

    @property
    def where(self) -> str:
        return str(cell_of(self.record)) + (f", {self.record.side}" if self.record.side else "")

    @property
    def reason(self) -> str:
        item = self.item
        reason = item.reason or ("passed, but was expected to fail" if item.outcome == "xpassed" else "")
        if isinstance(item, BuildResult) and item.step and f"step {item.step}" not in reason:
            reason = f"step {item.step}: {reason or 'failed'}"
        if item.signal and item.signal not in reason:
            reason = f"{item.signal}: {reason}" if reason else f"killed by {item.signal}"
        return reason

    @property
    def hint(self) -> str:
        """What was seen beside the failure. A check's own facts may be about any of its cases."""
        found = hints(self.item) or (hints(self.record) if self.item.outcome == "failed" else [])
        return "; ".join(found[:3])

    @property
    def excerpt(self) -> str:
        # A check's excerpt may be about another of its cases, unless this one alone failed, and crashed it.
        crashed = self.case and self.case.signal and self.case.signal == self.record.signal
        crashed = crashed and all(one is self.case or one.outcome != "failed" for one in self.record.cases)
        text = (self.item.excerpt or (self.record.excerpt if crashed else None) or "").strip("\n")
        first, _, rest = text.partition("\n")
        return rest if first.strip() == self.reason else text

    @property
    def tries(self) -> str:
        attempts = self.record.attempts
        counts = (f"{count:,} {outcome}" for outcome, count in Counter(attempts).items())
        return ", ".join(attempts if len(attempts) <= 5 else counts)

    @property
    def backtrace(self) -> str:
        """A hang's, or the check's one. Where several cases crashed, it is not known whose that is."""
        if self.case and self.case.backtrace:
            return self.case.backtrace
        if not (isinstance(self.record, CheckResult) and self.record.backtrace):
            return ""
        crashed = [case.name for case in self.record.cases if case.signal]
        # A program crashes along with the test inside it.
        crashed = [name for name in crashed if not any(one.startswith(f"{name}.") for one in crashed)]
        hung = [case for case in self.record.cases if "timed out" in (case.reason or "")]
        if self.case in hung and not crashed and not any(case.backtrace for case in hung):
            return f"The backtraces of the cases that hung:\n{self.record.backtrace}"
        if self.case and [self.case.name] != crashed[:1]:
            return ""
        whose = f"The backtrace of one of the {len(crashed):,} cases that crashed:\n" * (len(crashed) > 1)
        return whose + self.record.backtrace.strip("\n")

    @property
    def worst(self) -> str:
        metrics = self.item.metrics or {}
        # A check's largest error may be that of another function than its worst.
        if name := metrics.get("worst_function"):
            metrics = next((case.metrics or {} for case in self.record.cases if case.name == name), metrics)
        if metrics.get("worst_input") is None:
            return ""
        shown = figures(metrics)
        words = [f"{word} {shown[key]}" for key, word in _WORST.items() if key in shown]
        # A wrong NaN, infinity or zero is the worst input, and `max_ulp` is of another.
        error = None if metrics.get("wrong_special") else metrics.get("max_ulp")
        return ("" if error is None else f"{figure(error)} ULP at ") + ", ".join(words)


@dataclass(frozen=True)
class Statement:
    """What happened, and where, to some builds, checks or cases."""

    subjects: tuple[str, ...]
    claim: str
    """Such as "fails only at SVE-256 (1 of 5 cells)"."""

    @property
    def subject(self) -> str:
        return series(self.subjects, most=3)


@dataclass(frozen=True)
class CauseGroup:
    """All the failures or fixes that have one cause."""

    section: Standing
    statements: tuple[Statement, ...]
    example: Occurrence
    """Where to see the failure. For what was fixed or lost, that is on the base side."""
    before: Occurrence | None
    """How base failed, where the patched side fails differently and gives another reason."""
    others: tuple[Occurrence, ...] = ()
    """One occurrence of each other build, check or case whose reason is not the example's."""

    @property
    def causes(self) -> list[str]:
        """Return the example's reason, or each subject's where they differ."""
        if not self.others:
            return [self.example.reason]
        shown, rest = (self.example, *self.others[:_MOST_OTHERS]), self.others[_MOST_OTHERS:]
        return [*(f"{one.subject}: {one.reason}" for one in shown), *[f"and {len(rest):,} more"] * bool(rest)]

    @property
    def difference(self) -> str:
        """Return how the failure differs from base's, unless the two reasons already show just that."""
        text = self.example.item.difference or ""
        redundant = self.before and text == f"- {self.before.reason}\n+ {self.example.reason}"
        return "" if redundant else text


def figure(value: object) -> str:
    if isinstance(value, list):
        return f"({', '.join(value)})" if len(value) != 1 else str(value[0])
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def figures(metrics: Metrics | None) -> dict[str, str]:
    return {name: figure(value) for name, value in (metrics or {}).items() if value is not None}


def findings(results: Results, *, briefly: bool = False) -> list[CauseGroup]:
    """Return the run's findings, the most important first.

    `briefly` makes one of a test's sets of parameters, and of its failures that have the same reason.
    """
    cells = [pair for pair in pairs(results) if pair.counted]
    groups: dict[tuple[Standing, str, object], list[tuple[Occurrence, Occurrence | None]]] = defaultdict(list)
    first: dict[object, object] = {}
    # A failed build speaks for the checks that it blocks.
    built = {standing(pair.record) for pair in cells if isinstance(pair.record, BuildResult)}
    ran: _Ran = defaultdict(list)
    for pair in cells:
        ran[type(pair.record), pair.record.name].append((cell_of(pair.record), pair))
        for section, seen in _notable(pair.record):
            if seen.item.outcome == "blocked" and (section != "broke" or "broke" in built):
                continue
            base, cause = _on_base(pair, seen), _cause(seen)
            if section == "fixed":
                # Reported once, in however many ways it used to fail.
                was = base or seen
                cause = first.setdefault((section, seen.subject), (_cause(was), _fault(was)))
            elif fault := _fault(seen):
                # A function's worst input may differ between CPUs, and it is still one fault.
                cause = first.setdefault((section, seen.subject, cause), (cause, fault))
            elif section == "broke":
                cause = cause, normalize(seen.item.difference or "")
            if briefly:
                test, has_parameters, _ = seen.subject.partition("[")
                cause = first.setdefault((section, _event(seen), test, has_parameters or seen.reason), cause)
            groups[section, _event(seen), cause].append((seen, base))

    found = []
    for (section, event, _), members in groups.items():
        seen, base = max(members, key=lambda member: _error(member[0]))
        statements = _statements([member for member, _ in members], event, ran, results)
        passes_now = section in ("fixed", "flaky") and seen.item.outcome != "failed"
        example = base if base and passes_now and base.item.outcome != "passed" else seen
        differs = seen.item.verdict == "failing-differently" and base and base.reason != seen.reason
        others = {one.subject: one for one, _ in reversed(members) if one.subject != seen.subject}
        unlike = (one for one in reversed(others.values()) if one.reason != seen.reason and not passes_now)
        found.append(CauseGroup(section, statements, example, base if differs else None, tuple(unlike)))
    found += _lab_errors(results)
    return sorted(found, key=_weight)


def _weight(group: CauseGroup) -> tuple[int, bool]:
    """A test that passed before the change comes ahead of one that only fails in another way."""
    return list(TITLES).index(group.section), group.example.item.verdict == "failing-differently"


def _event(seen: Occurrence) -> str:
    if seen.item.outcome == "xpassed" and seen.item.verdict not in ("fixed", "flaky"):
        return "xpassed"
    return seen.item.verdict if seen.item.verdict in _VERBS else "failed"


def _cause(seen: Occurrence) -> object:
    if seen.item.verdict == "missing":
        return seen.record.name
    if not isinstance(seen.item, BuildResult) and seen.item.backtrace and not seen.item.signal:
        return seen.record.name, seen.item.name, seen.item.signature  # All hangs have one signature.
    return seen.item.signature or (seen.record.name, seen.reason, seen.excerpt)


def _fault(seen: Occurrence) -> tuple[object, ...]:
    """Return a `ulp` case's worst input and result. Its signature gives only the kind of error."""
    metrics = (seen.case.metrics if seen.case else None) or {}
    keys = ("worst_input", "worst_result", "worst_exact")
    return tuple(str(metrics[key]) for key in keys if key in metrics)


def _error(seen: Occurrence) -> float:
    error = (seen.item.metrics or {}).get("max_ulp")
    return error if isinstance(error, int | float) else 0


def _notable(record: AnyRecord) -> Iterator[tuple[Standing, Occurrence]]:
    """Yield the cases to report, and `record` itself unless those cases explain its outcome."""
    covered = set()
    notable = [(found, case) for case in record.cases if (found := standing(case)) and found != "lab"]
    # A subtest's own cause says more than its parent's.
    for found, case in sorted(notable, key=lambda one: one[1].reason == SUBTEST_FAILED):
        inside = (f"{case.name}.", f"{case.name}/")
        subtests = (its for its, one in notable if one.name.startswith(inside))
        if case.reason != SUBTEST_FAILED or found not in subtests:
            covered.add(found)
            yield found, Occurrence(record, case)
    section = standing(record)
    own_crash = record.signal and not any(case.signal for case in record.cases)
    # Its cases may be lost while something else went wrong too.
    own_difference = record.difference and not any(
        standing(case) == section and case.verdict != "missing" for case in record.cases
    )
    is_own = own_crash or own_difference or LOOSE_FAULT in record.facts
    if section and section != "lab" and (section not in covered or is_own):
        yield section, Occurrence(record)


def _on_base(pair: Pair, seen: Occurrence) -> Occurrence | None:
    case = pair.base_cases.get(seen.case.name) if seen.case else None
    return Occurrence(pair.base, case) if pair.base and (case or not seen.case) else None


def _statements(members: list[Occurrence], event: str, ran: _Ran, results: Results) -> tuple[Statement, ...]:
    by_subject: dict[str, list[Occurrence]] = defaultdict(list)
    for seen in members:
        by_subject[seen.subject].append(seen)
    by_scope: dict[str, list[str]] = defaultdict(list)
    for subject, occurrences in by_subject.items():
        by_scope[_scope(occurrences, event, ran, results)].append(subject)
    return tuple(
        Statement(tuple(subjects), f"{_VERBS[event][len(subjects) > 1]} {scope}")
        for scope, subjects in by_scope.items()
    )


def _scope(occurrences: list[Occurrence], event: str, ran: _Ran, results: Results) -> str:
    """Say where `event` happened, such as "only at SVE-256", going only by the cells that ran."""
    first = occurrences[0]
    hit = dict.fromkeys(cell_of(seen.record) for seen in occurrences)
    rest, is_absent = {}, False
    for where, pair in ran[type(first.record), first.record.name]:
        item = pair.cases.get(first.case.name) if first.case else pair.record
        if not item and first.case:
            item = silent_pass(first.case, pair.cases.values())
        is_absent |= not item and bool(pair.cases)
        if not item or where in hit or item.outcome in ("skipped", "blocked", "error"):
            continue
        # Without base's outcome, nobody knows whether the change did the same there.
        if item.verdict != "unknown" or event == "failed":
            rest[where] = item
    # "Only" must not deny that the same happened elsewhere, for another cause.
    failing = any(one.outcome in ("failed", "xfailed") for one in rest.values())
    verdicts = {one.verdict for one in rest.values()} - {None, "new", "unknown", "unchanged"}
    elsewhere = (failing and event in ("failed", "still-failing", "new")) or first.item.verdict in verdicts
    targets = results.targets if isinstance(first.record, CheckResult) else {}
    scope = pattern(list(hit), rest, targets)
    if is_absent and not rest:
        scope += " it"  # Other cells ran, but have no such case.
    if event == "fixed" and not failing:
        scope = scope.removeprefix("only ")  # It would say that the other cells still fail.
    return ("this way " if elsewhere else "") + scope


def _lab_errors(results: Results) -> Iterator[CauseGroup]:
    """Yield a finding for each distinct lab error, on either side and in reference cells too."""
    groups: dict[str, list[Occurrence]] = defaultdict(list)
    for record in results.records:
        lost = [Occurrence(record, case) for case in record.cases if case.outcome == "error"]
        for seen in [Occurrence(record)] if record.outcome == "error" else lost:
            groups[seen.item.reason or ""].append(seen)
    for members in groups.values():
        named = dict.fromkeys(seen.subject for seen in members)
        subjects = tuple(name for name in named if f"build {name}" not in named)
        cells = dict.fromkeys(
            str(cell_of(seen.record)) + (" (base)" if seen.record.side == "base" else "") for seen in members
        )
        statement = Statement(subjects, f"could not be judged on {series(cells, most=4)}")
        yield CauseGroup("lab", (statement,), members[0], None)
