"""List the sources of a build that stand in for others, and say which may have made it fail."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lab.execute.build_steps import Built
from lab.plan.model import BuildPlan
from lab.results.blame import SUSPECTED
from lab.results.model import BuildResult, Fact, Substitution
from lab.results.patterns import series
from lab.spec.model import SideSpec


def with_stand_ins(built: Built, plan: BuildPlan) -> Built:
    record, names = built.record, plan.build.sources
    listed = (one for name in names for one in _substitutions(name, plan.side_spec))
    facts = () if built.ok else (one for name in names for one in _suspicions(name, plan.side_spec, record))
    record = replace(record, substitutions=(*record.substitutions, *listed), facts=(*record.facts, *facts))
    return replace(built, record=record)


def _substitutions(name: str, side_spec: SideSpec) -> Iterator[Substitution]:
    source = side_spec.sources[name]
    yield from (Substitution(wanted=one.wanted, used=one.used) for one in source.stand_ins)
    if wanted := side_spec.scenario.sources[name].stands_in_for:
        yield Substitution(wanted=wanted, used=source.origin)


def _suspicions(name: str, side_spec: SideSpec, record: BuildResult) -> Iterator[Fact]:
    source, reason = side_spec.sources[name], record.reason or ""
    if doubted := source.stand_ins if f"/src/{name}/" in reason else source.misfits:
        yield Fact(SUSPECTED, series([f"{one.used} for {one.wanted}" for one in doubted], most=3))
    if wanted := side_spec.scenario.sources[name].stands_in_for:
        errors = re.findall(r"(?im)^.*(?:error|note:|included from|undefined).*", record.excerpt or "")
        # Catch2's files are called Catch, and a headline may join an error's later lines.
        stem = re.sub(r"(?<=\D{3})\d+$", "", wanted.split()[0])
        if stem.lower() in " ".join([reason, *errors]).lower():
            yield Fact("stand-in", f"{source.origin} stands in for {wanted}, and may be at fault")
