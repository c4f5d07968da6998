"""The facts that a check's outcome rests on, from its plan and from what the executor saw."""

import re
from pathlib import Path
from typing import Any

from lab.execute.cell import CommandFacts
from lab.logs.excerpt import find_excerpt
from lab.plan.model import CheckPlan
from lab.results import symptoms
from lab.results.attempt import Diagnosis
from lab.results.model import CheckResult
from lab.scenario import selectors
from lab.toolchains import sanitizers
from lab.toolchains.products import Products

_FOR_THE_HOST = re.compile(r"\$\{?(?:HOSTC|C\w+_FOR_BUILD)[^\n;&]*")


def record(plan: CheckPlan, **fields: Any) -> CheckResult:
    """The record of the planned check. Until it is settled, it claims nothing."""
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


def wrong_cpu(plan: CheckPlan, seen: CommandFacts, made: list[Products]) -> str | None:
    """A build that ignores `$CC` makes programs for the build machine, which pass on every target."""
    if not plan.cpu.emulated or not seen.commands:
        return None
    arch = plan.cpu.target.arch
    strays = {
        n: other for one in made for other, names in one.programs.items() if other != arch for n in names
    }
    words = _words(plan.check.kind.command() or "")
    named = sorted(words & strays.keys() - {n for one in made for n in one.programs.get(arch, ())})
    # Beside a program for the target, a check may well use a tool that was built with $HOSTCC on purpose.
    steps = (step.run.replace("\\\n", " ") for build in plan.builds for step in build.build.steps)
    on_purpose = {word for step in steps for line in _FOR_THE_HOST.findall(step) for word in _words(line)}
    none_for_target = strays and not any(arch in one.programs for one in made)
    if seen.used_emulator:
        named, none_for_target = [name for name in named if name not in on_purpose], False
    if not (named or none_for_target):
        return None
    name = named[0] if named else min(strays)
    return f"the build made `{name}` for {strays[name]}, not for {plan.cpu.name}; compile it with $CC"


def _words(script: str) -> set[str]:
    return set(re.split(r"[\s/;|&()<>\"'`=]+", script))


def notes_if_passed(plan: CheckPlan, seen: CommandFacts, made: list[Products]) -> tuple[str, ...]:
    if plan.cpu.emulated and seen.commands and not seen.used_emulator:
        return (f"It started no {plan.cpu.target.arch} program, so it says nothing of the CPU.",)
    return (sanitizers.NO_LEAK_CHECK,) if plan.cpu.emulated and any(one.checks_leaks for one in made) else ()


def diagnosis(
    plan: CheckPlan, seen: CommandFacts, log: Path, *, compares: bool, own_fault: str | None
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
