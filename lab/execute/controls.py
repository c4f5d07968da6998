"""The experiment that tells whether stand-ins made a build fail: build it on x86_64 too."""

from collections.abc import Sequence
from dataclasses import replace

from lab.execute.build import Builder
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


def _lacking(record: BuildResult) -> set[str]:
    return {fact.text for fact in record.facts if fact.kind == _INCOMPLETE}
