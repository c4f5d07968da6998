"""Each distinct thing that went wrong or was put right, once, with its pattern and one example."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lab.logs.signature import normalize
from lab.reports.cells import AnyRecord, Pair, pairs, place
from lab.reports.grid import Tone
from lab.results.conclusion import Standing, standing
from lab.results.model import BuildResult, Case, CheckResult, Results
from lab.results.patterns import Place, pattern, series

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
_VERBS = {
    "regressed": "regressed",
    "failing-differently": "fails differently than before",
    "missing": "is missing",
    "new": "is new and fails",
    "flaky": "is flaky",
    "fixed": "is fixed",
    "still-failing": "still fails",
}
_PLURALS = {
    "is new and fails": "are new and fail",
    "is": "are",
    "fails": "fail",
    "still fails": "still fail",
    "passes": "pass",
}
_WORST = {"worst_input": "input", "worst_lane": "lane", "worst_result": "result", "worst_exact": "exact"}


@dataclass(frozen=True)
class Sighting:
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
        return str(place(self.record)) + (f", {self.record.side}" if self.record.side else "")

    @property
    def reason(self) -> str:
        item = self.item
        reason = item.reason or ("passed, but was expected to fail" if item.outcome == "xpassed" else "")
        if isinstance(item, BuildResult) and item.step and item.step not in reason:
            reason = f"step {item.step}: {reason or 'failed'}"
        if item.signal and item.signal not in reason:
            reason = f"{item.signal}: {reason}" if reason else f"killed by {item.signal}"
        return reason

    @property
    def excerpt(self) -> str:
        # A check's excerpt may be about another of its cases, unless this one crashed it.
        crashed = self.case and self.case.signal and self.case.signal == self.record.signal
        text = (self.item.excerpt or (self.record.excerpt if crashed else None) or "").strip("\n")
        first, _, rest = text.partition("\n")
        return rest if first.strip() == self.reason else text

    @property
    def backtrace(self) -> str:
        if isinstance(self.record, CheckResult) and (self.case is None or self.case.signal):
            return (self.record.backtrace or "").strip("\n")
        return ""

    @property
    def worst(self) -> str:
        metrics = {} if isinstance(self.item, BuildResult) else self.item.metrics or {}
        # A check's largest error may be that of another function than its worst.
        if name := metrics.get("worst_function"):
            metrics = next((case.metrics or {} for case in _cases(self.record) if case.name == name), metrics)
        if metrics.get("worst_input") is None:
            return ""
        words = [
            f"{word} {figure(metrics[key])}" for key, word in _WORST.items() if metrics.get(key) is not None
        ]
        # A wrong NaN, infinity or zero is the worst input, and `max_ulp` is of another.
        error = None if metrics.get("wrong_special") else metrics.get("max_ulp")
        return ("" if error is None else f"{figure(error)} ULP at ") + ", ".join(words)


@dataclass(frozen=True)
class Statement:
    subjects: tuple[str, ...]
    claim: str
    """Such as "fails only at SVE-256 (1 of 5 cells)"."""

    @property
    def subject(self) -> str:
        return series(self.subjects, most=3)


@dataclass(frozen=True)
class Finding:
    section: Standing
    statements: tuple[Statement, ...]
    example: Sighting
    """Where to see the failure. For what was fixed or lost, that is on the base side."""
    before: Sighting | None
    """How base failed, where the patched side fails differently and gives another reason."""

    @property
    def difference(self) -> str:
        """What sets the failure apart from base's, unless the two reasons say just that."""
        text = self.example.item.difference or ""
        told = self.before and text == f"- {self.before.reason}\n+ {self.example.reason}"
        return "" if told else text


def figure(value: object) -> str:
    if isinstance(value, list):
        return f"({', '.join(value)})" if len(value) != 1 else str(value[0])
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def findings(results: Results) -> list[Finding]:
    """Most important first."""
    cells = [_Cell(pair) for pair in pairs(results) if pair.counted]
    groups: dict[tuple[Standing, str, object], list[tuple[Sighting, Sighting | None]]] = defaultdict(list)
    first: dict[object, object] = {}
    # A failed build speaks for the checks that it blocks.
    built = {standing(cell.pair.record) for cell in cells if isinstance(cell.pair.record, BuildResult)}
    for cell in cells:
        for section, seen in cell.notable():
            if seen.item.outcome == "blocked" and (section != "broke" or "broke" in built):
                continue
            base, cause = cell.on_base(seen), _cause(seen)
            if section == "fixed":
                # Told once, in however many ways it used to fail.
                cause = first.setdefault(
                    (section, seen.subject), (_cause(base or seen), _fault(base or seen))
                )
            elif fault := _fault(seen):
                # A function's worst input may differ between CPUs, and it is still one fault.
                cause = first.setdefault((section, seen.subject, cause), (cause, fault))
            elif section == "broke":
                cause = cause, normalize(seen.item.difference or "")
            groups[section, _verb(seen), cause].append((seen, base))

    ran = _Ran(cells, results)
    found = []
    for (section, *_), members in groups.items():
        seen, base = max(members, key=lambda member: _error(member[0]))
        statements = ran.statements([member for member, _ in members], _verb(seen))
        passes_now = section in ("fixed", "flaky") and seen.item.outcome != "failed"
        example = base if base and passes_now and base.item.outcome != "passed" else seen
        differs = seen.item.verdict == "failing-differently" and base and base.reason != seen.reason
        before = base if differs else None
        found.append(Finding(section, statements, example, before))
    found += _lab_errors(results)
    return sorted(found, key=lambda finding: list(TITLES).index(finding.section))


def _verb(seen: Sighting) -> str:
    if seen.item.outcome == "xpassed" and seen.item.verdict not in ("fixed", "flaky"):
        return "passes unexpectedly"
    return _VERBS.get(seen.item.verdict or "", "fails")


def _of_several(claim: str) -> str:
    for one, several in _PLURALS.items():
        if claim.startswith(f"{one} "):
            return several + claim.removeprefix(one)
    return claim


def _cause(seen: Sighting) -> object:
    if seen.item.verdict == "missing":
        return seen.record.name
    return seen.item.signature or (seen.record.name, seen.reason, seen.excerpt)


def _fault(seen: Sighting) -> tuple[object, ...]:
    """A `ulp` signature says only what kind of fault it is. Functions share one if they err alike."""
    metrics = (seen.case.metrics if seen.case else None) or {}
    return tuple(
        str(metrics[key]) for key in ("worst_input", "worst_result", "worst_exact") if key in metrics
    )


def _error(seen: Sighting) -> float:
    error = None if isinstance(seen.item, BuildResult) else (seen.item.metrics or {}).get("max_ulp")
    return error if isinstance(error, int | float) else 0


def _cases(record: AnyRecord | None) -> tuple[Case, ...]:
    return record.cases if isinstance(record, CheckResult) else ()


@dataclass
class _Cell:
    pair: Pair

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.name: case for case in _cases(self.pair.record)}

    @cached_property
    def base_cases(self) -> dict[str, Case]:
        return {case.name: case for case in _cases(self.pair.base)}

    def notable(self) -> Iterator[tuple[Standing, Sighting]]:
        """Its cases; and the check itself, unless they already tell its story."""
        record = self.pair.record
        told = set()
        for case in _cases(record):
            if (section := standing(case)) and section != "lab":
                told.add(section)
                yield section, Sighting(record, case)
        section = standing(record)
        untold_crash = record.signal and not any(case.signal for case in _cases(record))
        # Its cases may be lost while something else went wrong too.
        untold = record.difference and not any(
            standing(c) == section and c.verdict != "missing" for c in _cases(record)
        )
        if section and section != "lab" and (section not in told or untold_crash or untold):
            yield section, Sighting(record)

    def on_base(self, seen: Sighting) -> Sighting | None:
        case = self.base_cases.get(seen.case.name) if seen.case else None
        return Sighting(self.pair.base, case) if self.pair.base and (case or not seen.case) else None


class _Ran:
    """Where each build, check and case really ran: all that a pattern may rest on."""

    def __init__(self, cells: list[_Cell], results: Results) -> None:
        self._targets = results.targets
        self._cells: dict[tuple[type, str], list[tuple[Place, _Cell]]] = defaultdict(list)
        for cell in cells:
            record = cell.pair.record
            self._cells[type(record), record.name].append((place(record), cell))

    def statements(self, members: list[Sighting], verb: str) -> tuple[Statement, ...]:
        by_subject: dict[str, list[Sighting]] = defaultdict(list)
        for seen in members:
            by_subject[seen.subject].append(seen)
        by_claim: dict[str, list[str]] = defaultdict(list)
        for subject, sightings in by_subject.items():
            by_claim[self._claim(sightings, verb)].append(subject)
        return tuple(
            Statement(tuple(subjects), _of_several(claim) if len(subjects) > 1 else claim)
            for claim, subjects in by_claim.items()
        )

    def _claim(self, sightings: list[Sighting], verb: str) -> str:
        first = sightings[0]
        hit = dict.fromkeys(place(seen.record) for seen in sightings)
        rest = {}
        for where, cell in self._cells[type(first.record), first.record.name]:
            item = cell.cases.get(first.case.name) if first.case else cell.pair.record
            if not item or where in hit or item.outcome in ("skipped", "blocked", "error"):
                continue
            # Without base's outcome, nobody knows whether the change did the same there.
            if item.verdict != "unknown" or verb == "fails":
                rest[where] = item
        # "Only" must not deny that the same happened elsewhere, for another cause.
        failing = verb.endswith("fails") and any(
            one.outcome in ("failed", "xfailed") for one in rest.values()
        )
        verdicts = {one.verdict for one in rest.values()} - {None, "new", "unknown", "unchanged"}
        if failing or first.item.verdict in verdicts:
            verb += " this way"
        targets = self._targets if isinstance(first.record, CheckResult) else {}
        return f"{verb} {pattern(list(hit), rest, targets)}"


def _lab_errors(results: Results) -> Iterator[Finding]:
    """On either side, and in reference cells too."""
    groups: dict[str, list[Sighting]] = defaultdict(list)
    records: list[AnyRecord] = [*results.builds, *results.checks]
    for record in records:
        lost = [Sighting(record, case) for case in _cases(record) if case.outcome == "error"]
        for seen in [Sighting(record)] if record.outcome == "error" else lost:
            groups[seen.reason].append(seen)
    for members in groups.values():
        subjects = tuple(dict.fromkeys(seen.subject for seen in members))
        cells = dict.fromkeys(
            str(place(seen.record)) + (" (base)" if seen.record.side == "base" else "") for seen in members
        )
        statement = Statement(subjects, f"could not be judged on {series(cells, most=4)}")
        yield Finding("lab", (statement,), members[0], None)
