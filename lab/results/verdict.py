"""The judge: from every try of a build or check, each side's outcome and the verdict on the change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lab.logs.moved_lines import MovedLines
from lab.logs.warnings import new_warnings
from lab.results.difference import Difference, Failure, difference, faults_brought
from lab.results.faults import new_sites
from lab.results.instrumented import LOOSE_FAULT, MAY_HAVE_FAULT, UNJUDGED, shown_by
from lab.results.model import (
    OVER_BUDGET,
    STANDS_FOR,
    AnyRecord,
    BuildResult,
    Case,
    CheckResult,
    Fact,
    Outcome,
    RecordT,
    Verdict,
    has_fact,
)

BROKEN: tuple[Verdict, ...] = ("regressed", "failing-differently", "missing")
"""The verdicts that count as failures even under `xfail`."""

_WORKS = ("passed", "xpassed")
_FAILS = ("failed", "xfailed")
_NEEDS_RERUN = ("regressed", "fixed", "failing-differently")
_UNMOVED = MovedLines()
_ENOUGH_FAILURES = 7
"""If both sides failed equally often, so many failures would all be the patched side's once in 128 times."""

ItemT = TypeVar("ItemT", BuildResult, CheckResult, Case)


def judge(
    tries: Sequence[RecordT], *, compares: bool = True, moved: MovedLines = _UNMOVED, edited: bool = False
) -> tuple[RecordT, ...]:
    """Return one record for each side, base first, from the tries of one build or check in one cell.

    Without `compares` there are no verdicts. `edited` says that the sides define the check differently.
    """
    base = [one for one in tries if one.side == "base"]
    patched = [one for one in tries if one.side != "base"]
    records = [_with_attempts(_whole(side)) for side in (base, patched) if side]
    if compares and (patched or isinstance(base[0], CheckResult)):
        records[bool(base) :] = [_judge_patched(base, patched, moved, edited)]
    # A failure that comes only now and then is not excused either, unless base has it too.
    last = records[-1]
    unknown_to_base = last.difference or all(one.outcome != "failed" for one in base)
    unexcused = last if (last.verdict, last.outcome) == ("flaky", "failed") and unknown_to_base else None
    return tuple(_without_symptoms(one if one is unexcused else with_xfail(one)) for one in records)


def needs_rerun(patched: AnyRecord) -> bool:
    """Return whether the sides differ in a way that chance could explain."""
    if patched.outcome == "blocked":
        return False
    return any(one.verdict in _NEEDS_RERUN for one in (patched, *patched.cases))


def _whole(tries: Sequence[RecordT]) -> list[RecordT]:
    """Leave out the tries that ran only some cases, and so say nothing of the check as a whole."""
    return [one for one in tries if not has_fact(one, "narrowed")]


def with_xfail(record: RecordT) -> RecordT:
    """Apply the scenario's `xfail`. It excuses no failure that the change brought or altered."""
    if not isinstance(record, CheckResult) or (record.xfail is None and record.outcome != "xfailed"):
        return record
    cases = tuple(
        replace(case, outcome="xfailed")
        if case.outcome == "failed" and not _is_broken(case, record)
        else case
        for case in record.cases
    )
    if record.outcome == "passed":
        return replace(record, outcome="xpassed", reason=f"passed, but was expected to fail: {record.xfail}")
    if record.outcome == "failed" and record.verdict not in BROKEN:
        return replace(record, outcome="xfailed", reason=f"{record.xfail} ({record.reason})", cases=cases)
    return replace(record, cases=cases)


def _is_broken(case: Case, check: CheckResult) -> bool:
    """Return whether the change is to blame for a failed case. A new check's `xfail` covers its cases."""
    return case.verdict in BROKEN or (case.verdict == "new" and check.verdict != "new")


def compare(base: Outcome | None, patched: Outcome | None) -> Verdict:
    """Return the verdict from the two outcomes alone. None stands for a side that has no such test."""
    if "error" in (base, patched):
        return "unknown"
    if base in (None, "skipped"):
        return "unchanged" if patched in (None, "skipped") else "new"
    if base == "blocked":
        return "still-failing" if patched == "blocked" else "unknown"
    if patched in (None, "skipped"):
        return "missing"
    if base in _WORKS:
        return "unchanged" if patched in _WORKS else "regressed"
    # A test that its own suite now excuses has been switched off, like one that is skipped.
    if patched == "blocked" or (base, patched) == ("failed", "xfailed"):
        return "missing"
    return "fixed" if patched in _WORKS else "still-failing"


@dataclass(frozen=True)
class _Side:
    """One side's tries: their outcome, whether they all agree, and those that failed."""

    outcome: Outcome | None
    consistent: bool
    failures: list[Failure]

    @classmethod
    def of(cls, tries: Sequence[Failure]) -> "_Side":
        if not tries:
            return cls(None, True, [])
        outcomes = {one.outcome for one in tries}
        failures = [one for one in tries if one.outcome in _FAILS]
        outcome = "error" if "error" in outcomes else [*failures, *tries][0].outcome
        return cls(outcome, len(outcomes) == 1, failures)


def _verdict_of_tries(
    base: Sequence[Failure], patched: Sequence[Failure], moved: MovedLines, *, cases_changed: bool = False
) -> tuple[Verdict, str | None]:
    """Return the verdict, and how the failure differs from base's."""
    before, after = _Side.of(base), _Side.of(patched)
    verdict = compare(before.outcome, after.outcome)
    if verdict in ("unknown", "missing", "new"):
        return verdict, None
    found = Difference("none")
    if before.failures and after.failures and (before.consistent or after.consistent):
        found = difference(before.failures, after.failures, moved, cases_changed=cases_changed)
    # One failure among base's passes can't show what varies in it.
    if found.tries == "all" and (
        before.consistent or len(before.failures) > 1 or before.failures[0].signal != after.failures[0].signal
    ):
        return "failing-differently", found.text
    if _fails_only_patched(base, patched) and not after.consistent:
        text = (
            f"It failed in {len(after.failures)} of {len(patched)} tries, and in none of base's {len(base)}."
        )
        is_proven = len(after.failures) >= _ENOUGH_FAILURES and len(base) >= len(patched)
        return "regressed" if is_proven else "flaky", text
    if not (before.consistent and after.consistent):
        return "flaky", None
    return "flaky" if found.tries == "some" else verdict, found.text


def _fails_only_patched(base: Sequence[Failure], patched: Sequence[Failure]) -> bool:
    never_on_base = bool(base) and all(one.outcome in _WORKS for one in base)
    return never_on_base and any(one.outcome in _FAILS for one in patched)


def _with_doubt(item: ItemT, base: Sequence[Failure], patched: Sequence[Failure]) -> ItemT:
    """Mark a flaky `item` that base has never failed: more tries may show that the change broke it."""
    is_undecided = item.verdict == "flaky" and _fails_only_patched(base, patched)
    return replace(item, facts=(*item.facts, Fact("undecided"))) if is_undecided else item


def _worst(tries: Sequence[ItemT]) -> ItemT:
    """Return the try to show, so that a rerun never hides a failure or a lab error."""
    return min(tries, key=lambda one: (one.outcome not in _FAILS, one.outcome != "error"))


def _with_attempts(tries: Sequence[RecordT]) -> RecordT:
    return replace(_worst(tries), attempts=tuple(one.outcome for one in tries) if len(tries) > 1 else ())


def _without_symptoms(record: RecordT) -> RecordT:
    if isinstance(record, CheckResult):
        cases = tuple(replace(case, symptoms=()) if case.symptoms else case for case in record.cases)
        return replace(record, symptoms=(), cases=cases)
    return replace(record, symptoms=())


def _cases_by_name(tries: Sequence[CheckResult]) -> dict[str, list[Case]]:
    cases: dict[str, list[Case]] = {}
    for one in tries:
        for case in one.cases:
            cases.setdefault(case.name, []).append(case)
    return cases


def _as_renamed(before: dict[str, list[Case]], after: dict[str, list[Case]]) -> dict[str, list[Case]]:
    """Give each case that only base has the name of a new one that runs the same program, if there is one."""
    new: dict[str, list[str]] = {}
    for name in (name for name in after if name not in before):
        new.setdefault(after[name][0].program, []).append(name)
    renamed = {}
    for name, tries in before.items():
        successors = [] if name in after else new.get(tries[0].program, [])
        renamed[successors.pop(0) if successors else name] = tries
    return renamed


def silent_pass(case: Case, elsewhere: Iterable[Case]) -> Case | None:
    """Return the pass of an import or a set-up, which is a case only where it fails, if its tests ran."""
    starts = tuple(fact.text for fact in case.facts if fact.kind == STANDS_FOR)
    names = [one.name for one in elsewhere if one.outcome != "skipped"] if starts else []
    has_passed = case.name not in names and any(name.startswith(starts) for name in names)
    return Case(name=case.name, outcome="passed") if has_passed else None


def _passed_silently(tries: Sequence[CheckResult], other: dict[str, list[Case]]) -> dict[str, list[Case]]:
    cases = [case for check in tries for case in check.cases]
    return {name: [passed] for name, (case, *_) in other.items() if (passed := silent_pass(case, cases))}


def _judge_cases(
    base: Sequence[CheckResult], patched: Sequence[CheckResult], moved: MovedLines
) -> tuple[Case, ...]:
    after = _cases_by_name(patched)
    before = _as_renamed(_cases_by_name(base), after)
    before, after = before | _passed_silently(base, after), after | _passed_silently(patched, before)
    if any(
        one.outcome == "blocked" or (one.outcome == "error" and not _lost_cases(one))
        for one in (*base, *patched)
    ):
        return tuple(replace(_worst(tries), verdict="unknown") for tries in after.values())
    base_is_whole = not base or not all(has_fact(one, "cut-short") for one in _whole(base))
    cases = [_judge_case(before.get(name, []), tries, moved, base_is_whole) for name, tries in after.items()]
    doubts = _doubts(base, patched)
    cases = [_if_unjudged(case, before.get(case.name, []), doubts) for case in cases]
    cases += [
        Case(name=name, outcome="skipped", verdict="missing", reason="base ran it, and patched did not")
        for name, tries in before.items()
        if name not in after and any(one.outcome != "skipped" for one in tries)
    ]
    return tuple(cases)


def _lost_cases(check: CheckResult) -> bool:
    """Return whether a check's lab error is only that of some cases, so that the others can be compared."""
    return any(case.outcome == "error" for case in check.cases)


def _judge_case(base: list[Case], patched: list[Case], moved: MovedLines, base_is_whole: bool) -> Case:
    started = [one for one in base if not has_fact(one, "not-started")]
    shown = _worst(patched)
    # Where base never got as far, nobody knows whether a failure is new.
    if not started and (base or (not base_is_whole and shown.outcome == "failed")):
        return replace(shown, verdict="unknown")
    if started and not any(has_fact(one, "inverted") for one in started):
        patched = [_as_it_ran(one) for one in patched]
    verdict, text = _verdict_of_tries(started, patched, moved)
    if verdict == "fixed" and has_fact(shown, MAY_HAVE_FAULT) and _by_faults(_worst(started)):
        verdict = "unchanged"
    elif verdict == "regressed" and has_fact(started[0], MAY_HAVE_FAULT) and _by_faults(shown):
        verdict, text = _if_unwatched(started[0], shown, moved)
    case = replace(_worst(patched), verdict=verdict, difference=text)
    if verdict == "failing-differently" and (faults := faults_brought(started, case, moved)):
        return shown_by(case, faults)
    if verdict not in (*BROKEN, "new") and _lost_subtests(_worst(started or patched), case):
        return replace(case, verdict="missing", reason="a subtest that base ran is skipped or marked TODO")
    if verdict in BROKEN and case.outcome == "xfailed":
        why = f" ({case.reason})" if case.reason else ""
        return replace(case, reason=f"it fails, and the change marks it as expected to{why}")
    return _with_doubt(case, started, patched)


def _if_unwatched(base: Case, patched: Case, moved: MovedLines) -> tuple[Verdict, str | None]:
    """Judge a case with faults, which on base came after a fault of its process."""
    if faults_brought([base], patched, moved):
        return "regressed", None
    unowned, own = ([fault.site for run in one.symptoms for fault in run.faults] for one in (base, patched))
    if new_sites(unowned, own, moved):
        return "unknown", "Base has this fault in another case, and a fault ended its run before this one."
    return "still-failing", None


def _doubts(base: Sequence[CheckResult], patched: Sequence[CheckResult]) -> dict[Verdict | None, str]:
    """Return the verdicts that a fault can't prove, since the side without it was watched less well."""
    before, after = (
        {fact.text for one in side for fact in one.facts if fact.kind == UNJUDGED} for side in (base, patched)
    )
    doubts: dict[Verdict | None, str] = {}
    if before - after:
        doubts["regressed"] = f"Base may have this fault too: there {min(before - after)}."
    if after - before:
        doubts["fixed"] = f"Base's fault may still be there: {min(after - before)}."
    return doubts


def _if_unjudged(item: ItemT, base: Sequence[ItemT], doubts: dict[Verdict | None, str]) -> ItemT:
    if item.verdict in doubts and _by_faults(_worst(base) if item.verdict == "fixed" else item):
        return replace(item, verdict="unknown", difference=doubts[item.verdict])
    return item


def _by_faults(item: Failure) -> bool:
    """Return whether `item` fails by nothing but the faults that instruments saw."""
    return bool(item.symptoms) and all(run.sites and not run.text for run in item.symptoms)


def _as_it_ran(case: Case) -> Case:
    """Undo a mark such as CTest's WILL_FAIL, by which a test passes because its program failed."""
    marks = [fact.text for fact in case.facts if fact.kind == "inverted"]
    return replace(case, outcome="xfailed", reason=marks[0]) if marks and case.outcome == "passed" else case


def _lost_subtests(base: Case, patched: Case) -> bool:
    """Return whether fewer of a case's subtests count than on base, and more are switched off."""
    (ran, off), (runs, now_off) = (
        [int(str((one.metrics or {}).get(key, 0))) for key in ("subtests_run", "subtests_off")]
        for one in (base, patched)
    )
    return runs < ran and now_off > off


def _with_cases(whole: Verdict, base: CheckResult, cases: Sequence[Case]) -> Verdict:
    """Adjust a suite's verdict by its cases, so that an old or flaky failure does not hide a new one."""
    verdicts = {case.verdict for case in cases}
    if whole == "missing" or (whole == "unknown" and not verdicts.intersection(BROKEN)):
        return whole
    if verdicts & {"regressed", "failing-differently"} or any(
        (case.outcome, case.verdict) == ("failed", "new") and whole != "new" for case in cases
    ):
        return "failing-differently" if base.outcome in _FAILS and whole != "flaky" else "regressed"
    if whole not in ("regressed", "failing-differently") and "missing" in verdicts:
        return "missing"
    if whole == "failing-differently" and any(
        (one.outcome, one.verdict) == ("failed", "unknown") for one in cases
    ):
        return "unknown"  # Base never got as far as the case that fails now.
    return "flaky" if whole == "still-failing" and "flaky" in verdicts else whole


def _judge_patched(base: list[Any], patched: list[Any], moved: MovedLines, edited: bool) -> Any:
    if isinstance([*base, *patched][0], BuildResult):
        return _judge_build(base, patched, moved)
    return _judge_check(base, patched, moved, edited)


def _judge_check(
    base: Sequence[CheckResult], patched: Sequence[CheckResult], moved: MovedLines, edited: bool
) -> CheckResult:
    patched = patched or [_absent(base[0])]
    cases = _judge_cases(base, patched, moved)
    base, patched = _whole(base), _whole(patched)
    after = _with_attempts(patched)
    if base and any(has_fact(one, OVER_BUDGET) for one in (*base, *patched)):
        return _by_cases_alone(after, _worst(base), cases)
    if base and after.skipped_by in ("only", "selection") and not edited:
        # The scenario's own `only: {side: base}` is no test that the patch lost.
        return replace(after, verdict="unchanged")
    if base and after.skipped_by == "reference" and _worst(base).outcome in _FAILS:
        return replace(after, verdict="unknown")
    cases_changed = any(case.verdict not in ("unchanged", "still-failing") for case in cases)
    verdict, text = _verdict_of_tries(base, patched, moved, cases_changed=cases_changed)
    whole = _if_unjudged(replace(after, verdict=verdict, difference=text), base, _doubts(base, patched))
    verdict, text = whole.verdict or verdict, whole.difference
    known = [case.verdict in ("still-failing", "flaky") for case in cases if case.outcome == "failed"]
    if faults := faults_brought(base, after, moved) if verdict in BROKEN else []:
        after = shown_by(after, faults)
    elif verdict == "failing-differently" and known and all(known):
        after = replace(after, reason=f"it goes wrong outside its cases too; {after.reason}", excerpt=None)
    if base:
        verdict = _with_cases(verdict, _worst(base), cases)
    if verdict in BROKEN and not faults:  # An old fault must not be shown as what the change broke.
        after = replace(after, facts=tuple(fact for fact in after.facts if fact != LOOSE_FAULT))
    if verdict == "regressed" and has_fact(after, "no-tests"):
        verdict = "missing"
    return _with_doubt(replace(after, verdict=verdict, difference=text, cases=cases), base, patched)


def _by_cases_alone(check: CheckResult, base: CheckResult, cases: tuple[Case, ...]) -> CheckResult:
    """Judge a suite that `--budget` cut short on a side. The sides' outcomes then cover different cases."""
    if has_fact(check, OVER_BUDGET):
        unreached = (case for case in cases if case.outcome == "skipped" and case.verdict == "missing")
        unknown = {case.name for case in unreached} - {
            one.name for one in check.cases if not has_fact(one, OVER_BUDGET)
        }
        own = {case.name for case in check.cases}
        cases = tuple(
            replace(case, verdict="unknown") if case.name in unknown else case
            for case in cases
            if case.name in own or case.name not in unknown
        )
    else:
        check = replace(check, facts=(*check.facts, Fact(OVER_BUDGET, "base")))
    failed = {case.verdict for case in cases if case.outcome == "failed"}
    seen = {case.verdict for case in cases}
    verdict: Verdict = "unchanged" if check.outcome != "failed" or failed else "unknown"
    ranked: tuple[Verdict, ...] = ("flaky", "fixed")
    if failed:
        verdict = "unknown" if "unknown" in failed else "flaky" if failed == {"flaky"} else "still-failing"
    elif verdict == "unchanged":
        verdict = next((one for one in ranked if one in seen), verdict)
    return replace(check, verdict=_with_cases(verdict, base, cases), cases=cases)


def _absent(base: CheckResult) -> CheckResult:
    return CheckResult(
        name=base.name,
        kind=base.kind,
        target=base.target,
        axes=base.axes,
        side="patched",
        outcome="skipped",
        reason="the patched side has no such check",
        reference_only=base.reference_only,
    )


def _judge_build(
    base: Sequence[BuildResult], patched: Sequence[BuildResult], moved: MovedLines
) -> BuildResult:
    """Return the patched build's record, with its verdict, change in size and new warnings."""
    verdict, text = _verdict_of_tries(base, patched, moved)
    after = replace(_with_attempts(patched), verdict=verdict, difference=text)
    before = _worst(base) if base else None
    if before is None or before.size is None or after.size is None:
        return after
    return replace(
        after,
        size_change=after.size - before.size,
        new_warnings=new_warnings(before.warnings, after.warnings),
    )
