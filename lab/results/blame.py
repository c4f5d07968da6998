"""Whose fault a failure is. Everything else only records facts, and this module alone weighs them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TypeVar

from lab.results.model import BuildResult, Case, CheckResult, Fact, Record, has_fact

ItemT = TypeVar("ItemT", BuildResult, CheckResult, Case)


class Weight(IntEnum):
    """How much a fact says against blaming the software, from the most to the least."""

    VOIDS = 0
    """What ran was not the software on its CPU, so even a pass says nothing."""
    TROUBLE = 1
    """The lab was seen to fail."""
    REQUEST = 2
    """A program was seen to ask for what the lab can't give. That holds unless base asked too, and passed."""
    DECLARED = 3
    """The project declares something that the lab has not given it. A change may do that."""
    SUGGESTED = 4
    """A log suggests that something is lacking. Any experiment outranks that."""
    HINT = 5
    """It helps to explain the software's own failure."""


_KINDS = {
    Weight.VOIDS: "wrong-cpu unknown-native",
    Weight.TROUBLE: (
        "full-disk out-of-memory damaged-image emulator-failed shared-build "
        "fetch-failed step-said not-set-up dependency-failed stand-ins-fail"
    ),
    Weight.REQUEST: "emulator-limit empty-submodule cross-device",
    Weight.DECLARED: (
        "declared-package declared-version declared-download declared-file unmet-dependency git-history"
    ),
    Weight.SUGGESTED: (
        "missing-package missing-file memory network own-time-limit no-tests stand-in no-result "
        "made-up-history"
    ),
    Weight.HINT: "foreign-program older-stand-in",
}
WEIGHTS = {kind: weight for weight, kinds in _KINDS.items() for kind in kinds.split()}
"""A fact of another kind, such as `not-started`, bears on the verdict and not on blame."""
SUSPECTED = "suspected-stand-ins"
"""Such a fact has no weight until `execute/controls.py` has made its experiment."""


@dataclass(frozen=True)
class Base:
    """What the experiment of running base showed."""

    passed: bool
    facts: Sequence[Fact] = ()


def blame(
    facts: Sequence[Fact], *, failed: bool, base: Base | None = None, refuted: Collection[str] = ()
) -> tuple[Fact, ...]:
    """Return the facts that make an outcome the lab's error. With none, it is the software's own.

    `refuted` holds the texts of suggestions that the run which is being replayed has outranked.
    """
    base_passed = base is not None and base.passed
    # The packager's own list of dependencies is installed, so to need more is the package's fault.
    is_complete = any(fact.kind == "dependencies-met" for fact in facts)

    def holds(fact: Fact) -> bool:
        weight = WEIGHTS.get(fact.kind, Weight.HINT)
        if weight is Weight.VOIDS:
            return True
        if not failed or weight is Weight.HINT:
            return False
        if weight is Weight.TROUBLE:
            return True
        if fact.text in refuted:
            return False
        if weight is Weight.REQUEST:
            return not (base and base.passed and fact in base.facts)
        if is_complete and fact.kind in ("missing-package", "declared-package", "declared-version"):
            return False
        return weight is Weight.DECLARED or not base_passed

    return tuple(sorted(filter(holds, facts), key=lambda fact: WEIGHTS[fact.kind]))


def hints(item: Record | Case) -> list[str]:
    """Return what was seen or suggested beside a failure that is the software's."""
    facts = item.facts if item.outcome in ("failed", "xfailed") else ()
    return list(dict.fromkeys(fact.text for fact in facts if fact.kind in WEIGHTS))


def with_blame(item: ItemT, base: Base | None = None, refuted: Collection[str] = ()) -> ItemT:
    """Return `item`, as a lab error if the software is not to blame for its outcome."""
    if item.outcome not in ("passed", "failed"):
        return item
    if not (held := blame(item.facts, failed=item.outcome == "failed", base=base, refuted=refuted)):
        return item
    weightiest = (fact.text for fact in held if WEIGHTS[fact.kind] == WEIGHTS[held[0].kind])
    reason = "; ".join(dict.fromkeys(weightiest))
    return replace(item, outcome="error", reason=reason, signature=None, symptoms=(), facts=held)


def check_with_blame(
    check: CheckResult, base: CheckResult | None = None, refuted: Collection[str] = ()
) -> CheckResult:
    """Apply `with_blame` to a check and to each of its cases. `base` is the same try of the other side."""
    base = base if base and base.outcome in ("passed", "failed", "error") else None
    whole = with_blame(check, Base(base.outcome == "passed", base.facts) if base else None, refuted)
    if whole.outcome == "error" and WEIGHTS.get(whole.facts[0].kind if whole.facts else "") == Weight.VOIDS:
        return replace(whole, cases=(), metrics={}, series=())
    if not any(case.outcome == "failed" for case in check.cases):
        return whole
    on_base = {case.name: case for case in base.cases} if base else {}
    # Trouble spoils every failure of the try. The check's other facts are about what lies outside its cases.
    shared = tuple(fact for fact in check.facts if WEIGHTS.get(fact.kind) == Weight.TROUBLE)

    def blamed(case: Case) -> Case:
        if case.outcome != "failed":
            return case
        before, evidence = on_base.get(case.name), None
        if before and not has_fact(before, "not-started"):
            evidence = Base(before.outcome == "passed", before.facts)
        elif base and on_base and not has_fact(base, "cut-short"):
            evidence = Base(True)  # What only the change's new test needs, the change has brought.
        return with_blame(replace(case, facts=(*shared, *case.facts)), evidence, refuted)

    return _summed_up(whole, tuple(map(blamed, check.cases)))


def _summed_up(check: CheckResult, cases: tuple[Case, ...]) -> CheckResult:
    """Return `check` with `cases`, of which some that had failed may now be the lab's errors."""
    lost = [new for old, new in zip(check.cases, cases, strict=True) if old.outcome != new.outcome]
    if not lost:
        return check
    failed = [case for case in cases if case.outcome == "failed"]
    counts = {"failed": len(failed), "errors": len(lost)} if "failed" in check.metrics else {}
    check = replace(check, cases=cases, metrics=check.metrics | counts)
    if failed:
        first = failed[0]
        reason = f"{len(failed)} of {len(cases)} cases failed, first {first.name}: {first.reason}"
        excerpt = f"{first.name}\n{first.excerpt or first.reason}"
        return replace(check, outcome="failed", reason=reason, excerpt=excerpt)
    if check.outcome == "error" or has_fact(check, "fails-outside-cases"):
        return check
    reason = f"{lost[0].name}: {lost[0].reason}"
    return replace(
        check, outcome="error", reason=reason, excerpt=lost[0].excerpt, signature=None, symptoms=()
    )
