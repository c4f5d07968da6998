"""Add what the instruments found to the record of a check's ordinary run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from lab.logs.signature import signature
from lab.results.faults import Fault, distinct
from lab.results.model import Case, CheckResult, Fact, Symptoms, has_fact
from lab.results.patterns import series

MAY_HAVE_FAULT = "may-have-fault"
"""The fact of a passed case that comes after a fault in its process."""
LOOSE_FAULT = Fact("loose-fault")
"""That of a check whose cause is a fault which none of its failed cases has."""
BLIND_SPOT = "blind-spot"
"""That of a check which left something open. Its text goes among the report's first lines."""
UNJUDGED = "unjudged"
"""That of a check which may have a fault that its instrument could not judge. Its text says why."""
ItemT = TypeVar("ItemT", CheckResult, Case)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What an instrument read after one pass."""

    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    idle: str | None = None
    """Why it had nothing to watch, so that the lack of faults says nothing."""
    blind_spot: str | None = None
    """A kind of fault that it usually finds, and could not look for."""
    unjudged: tuple[str, ...] = ()
    """The reasons why a fault may be there all the same, and not be among `faults`."""
    started_compiler: bool = False
    """The check compiled code of its own, which got the instrument's flags."""
    is_void: bool = False
    """The pass does not count, and keeps no log: it was a trial, or not set up as the check needs."""


@dataclass(frozen=True)
class Pass:
    """One run of a check under an instrument. `record` is None if the instrument can't work there."""

    instrument: str
    findings: Findings
    record: CheckResult | None = None
    completed: bool = False
    """Every command ended well. Another build may still round otherwise, and so fail a comparison."""
    failed: frozenset[str] = frozenset()
    """The cases that failed, with those that ran only because the runner can't leave them out."""
    tells_cases: bool = True
    """Whether a case that passed in it is known to have had no fault."""


def newly_failed(ordinary: CheckResult, done: Pass) -> list[str]:
    """Return the cases that fail only under the instrument. An empty name stands for the check as a whole."""
    if not done.record or done.record.outcome != "failed":
        return []
    passed = {case.name for case in ordinary.cases if case.outcome == "passed"}
    failed = [case.name for case in done.record.cases if case.outcome == "failed" and case.name in passed]
    return failed or [""] * (ordinary.outcome == "passed")


def unreached(ordinary: CheckResult, passes: Iterable[Pass]) -> frozenset[str]:
    """Return the cases that the ordinary run passed, and that none of the `passes` came to."""
    cases = (case for one in passes if one.record for case in one.record.cases)
    reached = {case.name for case in cases if not has_fact(case, "not-started")}
    return frozenset(case.name for case in ordinary.cases if case.outcome == "passed") - reached


def without_usual(found: Findings, ordinary_output: Iterable[str]) -> Findings:
    """Drop the faults that the ordinary run prints too, such as an interpreter's `runtime error`."""
    marks = {fault.mark for fault in found.faults if fault.from_output}
    usual = {mark for line in ordinary_output for mark in marks if mark in line}
    kept = (fault for fault in found.faults if not (fault.from_output and fault.mark in usual))
    return replace(found, faults=tuple(kept))


def with_passes(ordinary: CheckResult, passes: Sequence[Pass]) -> CheckResult:
    """Return the record of a check that has had its `passes`.

    Only a fault that an instrument reports counts against the software. A pass that goes wrong in any other
    way, such as a time-out, is the lab's error.
    """
    if not passes:
        return ordinary
    notes: dict[str, tuple[str, ...]] = {}
    for one in passes:
        idle = one.findings.idle and f"`{one.instrument}` tested nothing: {one.findings.idle}."
        own, earlier = (idle,) if idle else one.findings.notes, notes.get(one.instrument, ())
        # Each run would say nearly the same.
        notes[one.instrument] = earlier or own if one.record else earlier + own
    ran = [(one, one.record) for one in passes if one.record]
    for one, _ in ran:
        its = (other for other in passes if other.instrument == one.instrument)
        if one.findings.faults and unreached(ordinary, its):
            note = f"A fault ended the suite under `{one.instrument}`, so its later cases were not watched."
            notes[one.instrument] += (note,)
    watched = (one for one, record in ran if not one.findings.idle and record.outcome != "error")
    used = tuple(dict.fromkeys(one.instrument for one in watched))
    result = replace(
        ordinary,
        instruments=(*ordinary.instruments, *used),
        facts=(
            *ordinary.facts,
            *(Fact(BLIND_SPOT, text) for one in passes if (text := one.findings.blind_spot)),
            *dict.fromkeys(Fact(UNJUDGED, why) for one in passes for why in one.findings.unjudged),
        ),
        idle_instruments=tuple(name for name in notes if name not in used),
        notes=tuple(dict.fromkeys([*ordinary.notes, *(note for group in notes.values() for note in group)])),
        seconds=ordinary.seconds + sum(record.seconds for _, record in ran),
    )
    if faulty := [(one.findings.faults, record) for one, record in ran if one.findings.faults]:
        return _failed(result, faulty, unreached(ordinary, [one for one in passes if one.tells_cases]))
    for one, record in ran:
        cut_short = not one.completed and (record.outcome, ordinary.outcome) == ("failed", "passed")
        if record.outcome == "error" or cut_short:
            how = "could not run" if record.outcome == "error" else "reported no fault, yet the check failed"
            why = f"`{one.instrument}` {how}: {record.reason}"
            if ordinary.outcome == "passed":
                facts = (*result.facts, *(fact for fact in record.facts if fact.packages))
                return replace(
                    result, outcome="error", reason=why, excerpt=record.excerpt, log=record.log, facts=facts
                )
            unjudged = Fact(UNJUDGED, f"`{one.instrument}` could not run")
            result = replace(result, notes=(*result.notes, why), facts=(*result.facts, unjudged))
    return result


def _failed(
    result: CheckResult, faulty: Sequence[tuple[Sequence[Fault], CheckResult]], unsure: frozenset[str]
) -> CheckResult:
    """Return `result` with its faults. Any of those may also be of the `unsure` cases."""
    by_case: dict[str, list[Fault]] = {}
    passed = {case.name for case in result.cases if case.outcome == "passed"}
    for faults, record in faulty:
        for name, own in faults_by_case(faults, record.cases, passed).items():
            by_case.setdefault(name, []).extend(own)
    every, shown = distinct(fault for faults, _ in faulty for fault in faults), faulty[0][1]
    owned = {case.name: by_case[case.name] for case in result.cases if case.name in by_case}
    claimed = {fault.site for own in owned.values() for fault in own}
    loose = [fault for fault in every if fault.site not in claimed]

    def marked(case: Case) -> Case:
        if its := owned.get(case.name):
            return _with_faults(case, its, its, [*its, *loose])
        if case.name not in unsure:
            return case
        others = (own for name, own in owned.items() if not case.name.startswith(f"{name}."))
        taken = {fault.site for own in others for fault in own}
        unowned = tuple(fault for fault in every if fault.site not in taken)
        maybe = Symptoms("", faults=unowned, sites=tuple(fault.site for fault in every))
        return replace(case, facts=(*case.facts, Fact(MAY_HAVE_FAULT)), symptoms=(maybe,))

    cases = tuple(map(marked, result.cases))
    hit = [case for case in cases if case.name in owned]
    result = replace(
        _with_faults(result, every, loose, every),
        cases=cases,
        signal=result.signal if hit else shown.signal,
        log=shown.log,
        excerpt_line=None,
        crashed_program=shown.crashed_program,
        backtrace=None,
    )
    if not hit:
        return result
    counts = {outcome: sum(case.outcome == outcome for case in cases) for outcome in ("passed", "failed")}
    first = f"{counts['failed']} of {len(cases)} cases failed, first {hit[0].name}: {hit[0].reason}"
    # Each case shows its own fault, so the check shows one that no case has.
    return replace(
        result,
        reason=loose[0].headline if loose else first,
        excerpt=loose[0].report if loose else f"{hit[0].name}\n{hit[0].excerpt}",
        facts=(*result.facts, *[LOOSE_FAULT] * bool(loose)),
        metrics=result.metrics | {name: count for name, count in counts.items() if name in result.metrics},
    )


def faults_by_case(
    faults: Sequence[Fault], cases: Iterable[Case], passed: Collection[str] = ()
) -> dict[str, list[Fault]]:
    """Return the faults that name each case, or that it printed. The `passed` pass with no instrument."""
    owned, silent = {}, []
    if any(fault.cases for fault in faults):
        named = {case.name: [fault for fault in faults if case.name in fault.cases] for case in cases}
        return {name: own for name, own in named.items() if own}
    for case in (case for case in cases if case.outcome == "failed"):
        printed = "\n".join([case.excerpt or "", *(run.text for run in case.symptoms)])
        if own := [fault for fault in faults if fault.mark in printed]:
            owned[case.name] = own
        elif case.name in passed:
            silent.append(case.name)
    # A runner may swallow the output of a test that dies.
    left = [fault for fault in faults if not any(fault in own for own in owned.values())]
    if len({fault.cause for fault in left}) == 1 and len(left) >= len(silent):
        owned |= {name: [fault] for name, fault in zip(silent, left, strict=False)}
    return owned


def _with_faults(item: ItemT, faults: Sequence[Fault], own: Sequence[Fault], every: Sequence[Fault]) -> ItemT:
    """Return `item`, failed for the first of `faults`. Its `own` are judged among `every` one."""
    before, sites = item.symptoms or (Symptoms("", compare="additions"),), tuple(one.site for one in every)
    symptoms = tuple(replace(run, faults=distinct(own), sites=sites) for run in before)
    own_signature = signature(*sorted({fault.cause for fault in faults}))
    return replace(shown_by(item, faults), outcome="failed", signature=own_signature, symptoms=symptoms)


def shown_by(item: ItemT, faults: Sequence[Fault]) -> ItemT:
    """Return `item`, with the first of `faults` as its cause."""
    first, *others = dict.fromkeys(fault.headline for fault in distinct(faults))
    also = f"It also has: {series(others, most=3)}\n" if others else ""
    return replace(item, reason=first, excerpt=also + faults[0].report)
