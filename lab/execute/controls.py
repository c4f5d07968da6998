"""The experiments that tell whether stand-ins or an empty submodule made a build fail."""

from collections.abc import Sequence
from dataclasses import replace

from lab.execute.build import Builder
from lab.execute.context import RunContext
from lab.execute.lookups import EmptySubmodules
from lab.plan.model import BuildPlan, Plan
from lab.results.blame import SUSPECTED, with_blame
from lab.results.model import BuildResult, Fact, has_fact

_INCOMPLETE = "incomplete-stand-in"


def settle_stand_ins(sides: Sequence[BuildPlan], plan: Plan, builder: Builder, jobs: int) -> None:
    """Turn the failures of `sides` into lab errors, unless the same stand-ins are seen to work."""
    records = [builder[side].record for side in sides]
    suspects = [fact.text for record in records for fact in record.facts if fact.kind == SUSPECTED]
    if not suspects or any(record.outcome == "passed" for record in records):
        return
    why = "it fails on x86_64 too"
    for side, record in zip(sides, records, strict=True):
        if not (control := plan.controls.get(side.id)):
            continue
        for build in (*control.needs, control):
            outcome = builder.obtain(build, jobs).record
        if outcome.outcome == "passed":
            if not (lacking := _lacking(record) - _lacking(outcome)):
                return
            why = f"it passes on x86_64, but here {'; '.join(sorted(lacking))}"
        elif outcome.outcome != "failed" and not has_fact(outcome, "stand-ins-fail"):
            why = "it could not be tried on x86_64"
    advice = "--dependencies takes" if sides[-1].side_spec.recipe else "a registry or its mirror must give"
    text = f"the stand-ins may be at fault, since {why}: {suspects[0]}; {advice} the real ones"
    for side, record in zip(sides, records, strict=True):
        if record.outcome == "failed":
            facts = (*record.facts, Fact("stand-ins-fail", text))
            builder.adopt(side, with_blame(replace(record, facts=facts)), jobs)


def settle_submodules(
    sides: Sequence[BuildPlan], plan: Plan, builder: Builder, context: RunContext, jobs: int
) -> None:
    """Turn a failure into a lab error if it sought a submodule's file that no passing build did without."""
    for side in (side for side in sides if builder[side].record.outcome == "failed"):
        record, empty = builder[side].record, EmptySubmodules.of(side.side_spec, context)
        sought = builder.sought(side, jobs, empty.paths) if empty.paths else ()
        facts = empty.facts(sought, record.excerpt or "")
        passing = (
            one
            for one in (sides[0], *_elsewhere(side, plan))
            if all(builder.obtain(build, jobs).ok for build in (*one.needs, one))
        )
        if facts and not any(
            facts[0] in empty.facts(builder.sought(one, jobs, empty.paths)) for one in passing
        ):
            builder.adopt(side, with_blame(replace(record, facts=(*record.facts, facts[0]))), jobs)


def _elsewhere(build: BuildPlan, plan: Plan) -> list[BuildPlan]:
    """Return the same build for each other architecture. Base comes first, since blame needs it."""
    name, _, axes, _ = build.id
    same = (one for one in plan.builds.values() if (one.id.name, one.id.axes) == (name, axes))
    others = {(one.id.side or "", one.arch): one for one in same if one.arch != build.arch}
    return [others[key] for key in sorted(others)]


def _lacking(record: BuildResult) -> set[str]:
    return {fact.text for fact in record.facts if fact.kind == _INCOMPLETE}
