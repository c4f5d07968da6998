"""Divide a plan, so that each cell is in one part and both sides of a verdict are in the same."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from lab.errors import UsageError
from lab.execute.times import estimates
from lab.plan.model import CheckPlan, Plan, by_sides
from lab.results.key import RecordKey
from lab.results.model import Results
from lab.system.digests import digest

Sides = list[CheckPlan]


@dataclass(frozen=True)
class Shard:
    """One `--shard I/N`."""

    index: int
    """From 1."""
    count: int

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*([0-9]{1,5})\s*/\s*([0-9]{1,5})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"--shard {text}: write it as I/N, with I from 1 to N, such as 1/4")
        return cls(int(match[1]), int(match[2]))

    def of(self, plan: Plan) -> Plan:
        mine = divided(in_order(plan), [1] * self.count, plan.spec.times)[self.index - 1]
        # Counted from the end, since the last shards are the ones that may have no cell.
        spare = sorted({id.unsided for id in spare_builds(plan)}, key=str)
        return portion(plan, mine, spare[self.count - self.index :: self.count])


def narrowed(plan: Plan, results: Results) -> tuple[Plan, Results]:
    """Cut `plan` down to the shard that `results` names, if any, and add its fingerprint to `results`."""
    if results.shard is None:
        return plan, results
    fingerprint = _fingerprint(plan)
    if results.shard_plan not in (None, fingerprint):
        raise UsageError(
            f"on this machine the scenario has other cells than when shard {results.shard} began",
            hint="Go on with it on a machine of the same kind.",
        )
    return Shard.parse(results.shard).of(plan), replace(results, shard_plan=fingerprint)


def in_order(plan: Plan) -> list[Sides]:
    """Return the selected checks, with those that share builds together. The same on every machine."""
    targets = {cpu.name: number for number, cpu in enumerate(plan.cpus)}
    outer = {axis for side_spec in plan.spec.sides for axis in side_spec.scenario.matrix.axes}

    def position(sides: Sides) -> tuple[str, str, int]:
        cell = sides[0]
        built_for = [value for axis, value in cell.id.axes if axis in outer]
        return cell.cpu.target.arch, repr(built_for), targets[cell.id.where]

    groups = by_sides(plan.checks.values()).values()
    return sorted((sides for sides in groups if not all(s.reference_only for s in sides)), key=position)


def divided(
    groups: Sequence[Sides], capacities: Sequence[int], times: Mapping[str, float]
) -> list[list[Sides]]:
    """Cut `groups` into stretches whose `times` are in proportion to the `capacities`."""
    seconds = estimates((sides[0].id.unsided for sides in groups), times)
    scale = 1000 if times else 1
    costs = [_weight(sides) * max(1, round(scale * seconds[sides[0].id.unsided])) for sides in groups]
    total, ends = max(1, sum(costs)), list(accumulate(capacities))
    parts: list[list[Sides]] = [[] for _ in capacities]
    for sides, cost, end in zip(groups, costs, accumulate(costs), strict=True):
        # With no times it goes by its start, so that a stored shard keeps its cells.
        place = end - (cost // 2 if times else cost)
        parts[bisect_right(ends, min(place, total - 1) * ends[-1] // total)].append(sides)
    return parts


def _weight(sides: Sides) -> int:
    """Return 1 if the cell may run on some machine, else 0, so that all machines divide a plan alike."""
    return any(
        not cell.skip or any({"native", "feature"} & selector.keys() for selector in cell.check.only)
        for cell in sides
    )


def spare_builds(plan: Plan) -> list[RecordKey]:
    """Return the builds that no check needs."""
    needed = portion(plan, in_order(plan)).builds
    return [id for id in plan.builds if id not in needed]


def portion(plan: Plan, groups: Iterable[Sides], builds: Iterable[RecordKey] = ()) -> Plan:
    return with_both_sides(plan, [cell.id for sides in groups for cell in sides], builds)


def with_both_sides(plan: Plan, checks: Sequence[RecordKey], builds: Iterable[RecordKey]) -> Plan:
    """Like `plan.part`, with the other side of each build: alone, a patched build would be `new`."""
    places = {id.unsided for id in builds}
    while True:
        part = plan.part(checks, (id for id in plan.every_build if id.unsided in places))
        if (found := {id.unsided for id in part.builds}) <= places:
            return part
        places |= found


def _fingerprint(plan: Plan) -> str:
    """Return a digest that is equal for plans whose shards can be merged."""
    spec = plan.spec
    cells = [(sides[0].id.unsided, _weight(sides)) for sides in in_order(plan)]
    images = [side_spec.image.model_dump() for side_spec in spec.sides]
    chosen = (spec.selection.cases, spec.selection.side, *([spec.times] if spec.times else []))
    return digest(cells, [cpu.name for cpu in plan.cpus], images, *chosen)
