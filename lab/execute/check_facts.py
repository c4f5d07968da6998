"""The facts that a check's outcome rests on, from its plan and from what the executor saw."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from lab.execute.conditions import CommandsSummary
from lab.execute.context import RunContext
from lab.execute.crash import Crash
from lab.execute.strays import stray_facts
from lab.execute.suggestions import Suggestions
from lab.images.image import Image
from lab.logs.excerpt import excerpt_of, find_excerpt
from lab.plan.model import CheckPlan
from lab.results import symptoms
from lab.results.attempt import Diagnosis
from lab.results.model import Case, CheckResult, Fact
from lab.results.patterns import series
from lab.scenario import selectors
from lab.sources.contents import LOCALES
from lab.toolchains import sanitizers
from lab.toolchains.products import Products


def record(plan: CheckPlan, **fields: Any) -> CheckResult:
    """The record of the planned check. Its outcome is `error` until it is settled."""
    axes = dict(plan.id.axes)
    expected = (
        xfail.reason
        for xfail in plan.check.xfail
        if not xfail.when or selectors.any_matches(xfail.when, plan.cpu, plan.id.side, axes)
    )
    return CheckResult(
        name=plan.id.name,
        target=plan.id.where,
        axes=axes,
        side=plan.id.side,
        kind=plan.check.kind.key,
        outcome="error",
        reference_only=plan.reference_only,
        xfail=next(expected, None),
        skipped_by=None if not plan.skip else "only" if _left_out(plan) else "selection",
        **fields,
    )


def not_built_for(plan: CheckPlan, check: CheckResult, required: list[str]) -> CheckResult:
    reason = f"not built for this CPU: the project's own flags require {series(required)}"
    return replace(
        record(plan, log=check.log),
        outcome="skipped",
        skipped_by="flags",
        reason=reason,
        notes=(f"It is {reason}.",),
    )


def _left_out(plan: CheckPlan) -> bool:
    """Whether the check's `only` keeps it from this cell."""
    only = plan.check.only
    return bool(only) and not selectors.any_matches(only, plan.cpu, plan.id.side, dict(plan.id.axes))


def of_commands(plan: CheckPlan, image: Image, seen: CommandsSummary, made: list[Products]) -> Iterator[Fact]:
    """Yield what was seen of a check's commands, whether or not it passed."""
    yield from seen.trouble
    yield from stray_facts(seen.strays, image, used_emulator=seen.used_emulator)
    builds = (build for build in plan.builds if build.build.arch == "target")
    for build, products in zip(builds, made, strict=True) if seen.signal == "SIGILL" else ():
        lacking = set(build.native.target.features) - set(plan.cpu.target.features)
        if plan.cpu.emulated and products.native and not build.cpu and lacking:
            text = f"the build's `native` meant {build.native_name}, whose instructions {plan.cpu.name} lacks"
            yield Fact("shared-build", f"{text}; set `build_per: target`")


def with_suggestions(
    check: CheckResult, plan: CheckPlan, seen: CommandsSummary, context: RunContext
) -> CheckResult:
    """Add to a failed `check`, and to its failed and skipped cases, what their output suggests."""
    # A written scenario lists what its tests are to have.
    wants_all_tests = plan.side_spec.is_checkout
    skipped = {case.reason for case in check.cases if case.outcome == "skipped" and wants_all_tests}
    if check.outcome != "failed" and not skipped:
        return check
    image = context.image(plan.image)
    suggestions = Suggestions(
        context=context,
        side_spec=plan.side_spec,
        image=image,
        used_emulator=seen.used_emulator,
        wanted_network=seen.wanted_network,
        status=seen.failed_status or 0,
    )

    optional = {reason: tuple(suggestions.of_skip(reason)) for reason in skipped if reason}
    check = replace(check, cases=tuple(_with_facts(case, optional) for case in check.cases))
    if check.outcome != "failed":
        return check

    def suggested(item: CheckResult | Case) -> tuple[Fact, ...]:
        if seen.failed_status is None or not item.excerpt:
            return ()
        reader = replace(suggestions, case=item if isinstance(item, Case) else None)
        found = (*reader.of(excerpt_of(item.excerpt)), *reader.of_network(item.excerpt))
        # A program that crashed had found what it needed to start. But C++ aborts for want of a locale.
        return tuple(
            fact
            for fact in found
            if not item.signal or fact.kind == "emulator-failed" or LOCALES in fact.packages
        )

    # Only the first failures keep their excerpts, and later ones with the same cause go by theirs.
    by_cause: dict[str | None, tuple[Fact, ...]] = {}
    cases = []
    for case in check.cases:
        if case.outcome == "failed":
            facts = by_cause[case.signature] = (
                suggested(case) if case.excerpt else by_cause.get(case.signature, ())
            )
            case = replace(case, facts=(*case.facts, *facts, *_own_time_limit(case, seen)))
        cases.append(case)
    own = () if any(case.outcome == "failed" for case in cases) else suggested(check)
    return replace(check, cases=tuple(cases), facts=(*check.facts, *context.faults.of_image(image), *own))


def _with_facts(case: Case, by_reason: dict[str, tuple[Fact, ...]]) -> Case:
    facts = by_reason.get(case.reason or "") if case.outcome == "skipped" else None
    return replace(case, facts=(*case.facts, *facts)) if facts else case


def _own_time_limit(case: Case, seen: CommandsSummary) -> Iterator[Fact]:
    """Yield a fact if a `timeout` command ended the case under emulation.

    The lab cannot lengthen that limit, since a test may count on it.
    """
    if seen.used_emulator and case.exit_status == 124:
        yield Fact("own-time-limit", "`timeout` stopped it, which emulation alone can cause")


def notes_if_passed(plan: CheckPlan, seen: CommandsSummary, made: list[Products]) -> tuple[str, ...]:
    # A recipe's tests run in its build, which says so itself if there are none.
    of_recipe = (recipe := plan.side_spec.recipe) and plan.check.name in recipe.checks
    if plan.cpu.emulated and seen.commands and not seen.used_emulator and not of_recipe:
        return (f"It started no {plan.cpu.target.arch} program, so it says nothing of the CPU.",)
    return (sanitizers.NO_LEAK_CHECK,) if plan.cpu.emulated and any(one.checks_leaks for one in made) else ()


def diagnosis(
    plan: CheckPlan, seen: CommandsSummary, crash: Crash | None, log: Path, *, compares: bool
) -> Diagnosis:
    return Diagnosis(
        excerpt=find_excerpt(log),
        output=symptoms.printed(log, whole=not seen.stopped) if compares else "",
        signal=seen.signal,
        exit_status=None if seen.stopped else seen.failed_status,
        backtrace=crash.backtrace if crash else None,
        program=crash.program if crash else None,
        function=crash.function if crash else None,
        place=crash.place if crash else None,
        instruction=crash.illegal_instruction(plan.cpu.target) if crash and seen.signal == "SIGILL" else "",
    )
