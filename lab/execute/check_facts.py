"""The facts that a check's outcome rests on, from its plan and from what the executor saw."""

from pathlib import Path
from typing import Any

from lab.execute.cell import CommandsSummary
from lab.logs.excerpt import find_excerpt
from lab.plan.model import CheckPlan
from lab.results import symptoms
from lab.results.attempt import Diagnosis
from lab.results.model import CheckResult
from lab.scenario import selectors
from lab.scenario.recipe import SCRIPTS_SOURCE
from lab.toolchains import sanitizers
from lab.toolchains.host_code import host_program_run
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


def _left_out(plan: CheckPlan) -> bool:
    """Whether the check's `only` keeps it from this cell."""
    only = plan.check.only
    return bool(only) and not selectors.any_matches(only, plan.cpu, plan.id.side, dict(plan.id.axes))


def wrong_cpu(plan: CheckPlan, seen: CommandsSummary, made: list[Products]) -> str | None:
    """Return what is wrong, if an emulated check ran a program for the build machine in place of its own."""
    if not plan.cpu.emulated or not seen.commands:
        return None
    builds = (build for build in plan.builds if build.build.arch == "target")
    for build, products in zip(builds, made, strict=True) if seen.signal == "SIGILL" else ():
        lacking = set(build.native.target.features) - set(plan.cpu.target.features)
        if products.native and not build.cpu and lacking:
            return (
                f"the build's `native` meant {build.native_name}, whose instructions {plan.cpu.name} lacks; "
                "set `build_per: target`"
            )
    scripts = (step.run for build in plan.builds for step in build.build.steps)
    command, arch = plan.check.kind.command() or "", plan.cpu.target.arch
    found = host_program_run(arch, made, command, scripts, used_emulator=seen.used_emulator)
    if found is None:
        return None
    return f"the build made `{found[0]}` for {found[1]}, not for {plan.cpu.name}; compile it with $CC"


def notes_if_passed(plan: CheckPlan, seen: CommandsSummary, made: list[Products]) -> tuple[str, ...]:
    # A recipe's tests run in its build, which says so itself if there are none.
    of_recipe = f"$SRC/{SCRIPTS_SOURCE}/" in (plan.check.kind.command() or "")
    if plan.cpu.emulated and seen.commands and not seen.used_emulator and not of_recipe:
        return (f"It started no {plan.cpu.target.arch} program, so it says nothing of the CPU.",)
    return (sanitizers.NO_LEAK_CHECK,) if plan.cpu.emulated and any(one.checks_leaks for one in made) else ()


def diagnosis(
    plan: CheckPlan, seen: CommandsSummary, log: Path, *, compares: bool, own_fault: str | None
) -> Diagnosis:
    crash = seen.crash
    return Diagnosis(
        excerpt=find_excerpt(log),
        output=symptoms.printed(log, whole=not seen.stopped) if compares else "",
        command_failed=seen.last_failure is not None,
        signal=seen.signal,
        backtrace=crash.backtrace if crash else None,
        program=crash.program if crash else None,
        function=crash.function if crash else None,
        place=crash.place if crash else None,
        instruction=crash.illegal_instruction(plan.cpu.target) if crash and seen.signal == "SIGILL" else "",
        own_fault=own_fault,
    )
