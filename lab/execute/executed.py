"""Add what an emulated CPU executed to a check's record."""

import re
from dataclasses import replace

from lab.checks.machinecode.record import Record
from lab.execute.conditions import CommandsSummary
from lab.execute.context import RunContext
from lab.plan.model import CheckPlan
from lab.results.model import CheckResult, Fact

_MOST_FILES = 200
_SVE_CODE = r"^[[:space:]]*(# *include *<arm_sve\.h>|ptrue[[:space:]]+p[0-9]|whilel[ot][[:space:]]+p[0-9])"


def is_recorded(plan: CheckPlan, context: RunContext) -> bool:
    """Return whether the check needs the QEMU with the plugin."""
    # A search has no use for the record, and a VM makes none.
    is_wanted = plan.is_profiled or not context.search
    is_of_use = bool(plan.check.expect_isa) or (is_wanted and context.probes.is_user_mode(plan.cpu))
    return plan.wants_record(context.spec) and is_of_use


def tests_of(case: str) -> list[str]:
    """Return the names that the test which holds `case` may have, as `a` and `a.b` for `a.b`."""
    return [case[: mark.start()] for mark in re.finditer(r"\.| #\d|$", case) if mark.start()]


def _shares_atomics(plan: CheckPlan, record: Record, context: RunContext) -> bool:
    if not (threaded := [usage for usage in record.cases.values() if usage.has_threads]):
        return False
    # A Rust or Go program holds its whole runtime, which always has threads and atomics.
    if plan.image.toolchains:
        return context.own_sources_mention(plan.side_spec, "sync[:/]+atomic")
    # A relaxed load or store is an ordinary instruction, so only the source shows it.
    return any(usage.orders_memory for usage in threaded) or context.own_sources_mention(
        plan.side_spec, "memory_order(_|::)relaxed|__ATOMIC_RELAXED"
    )


def with_executed(
    check: CheckResult, plan: CheckPlan, record: Record | None, seen: CommandsSummary, context: RunContext
) -> CheckResult:
    if not (record and record.is_whole):
        return check
    if "sve" in plan.cpu.target.features and context.sources_mention(plan.side_spec, _SVE_CODE):
        check = replace(check, facts=(*check.facts, Fact("has-sve-code")))
    if _shares_atomics(plan, record, context):
        check = replace(check, facts=(*check.facts, Fact("shares-atomics")))
    by_test: dict[str, set[str]] = {}
    for names, usage in record.cases.items():
        for name in names.split("\t") if names else ():
            by_test.setdefault(name, set()).update(usage.executed)
    cases = tuple(
        replace(case, executed=tuple(sorted(by_test[case.name]))) if case.name in by_test else case
        for case in check.cases
    )
    asked = {what for usage in record.cases.values() for what in usage.asked}
    return replace(
        check,
        cases=cases,
        executed=tuple(sorted(record.executed.union(*(case.executed or () for case in cases)))),
        executed_in=dict([*record.executed_by_file().items()][:_MOST_FILES]),
        asked=tuple(sorted(asked.union(seen.asked, ["cpu"] * seen.used_native))),
    )
