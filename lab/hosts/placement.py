"""Which host gets which cells: a machine that is the target's CPU if there is one, and else any that can."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from lab.hosts.shards import Sides, divided, in_order, portion, spare_builds
from lab.plan.model import Plan
from lab.plan.planner import make_plan
from lab.results.key import RecordKey
from lab.targets.choose import Cpu, choose
from lab.targets.model import Observed
from lab.targets.table import Table


@dataclass(frozen=True)
class Offer:
    """A host's CPU, and its capacity relative to the others."""

    machine: Observed
    weight: int
    """Cells that several hosts can run are divided in proportion to this."""


@dataclass(frozen=True)
class Share:
    """The part of a plan that one host is to run."""

    plan: Plan
    """The plan as made for that host's CPU."""
    targets: tuple[str, ...]
    """The targets that the host is responsible for."""


def _preference(cpu: Cpu) -> tuple[bool, bool]:
    return not cpu.unavailable, not cpu.emulated


def best_cpus(patterns: Iterable[str], table: Table, offers: Sequence[Offer]) -> tuple[Cpu, ...]:
    patterns = list(patterns)
    choices = zip(*(choose(patterns, table, offer.machine) for offer in offers), strict=True)
    return tuple(max(cpus, key=_preference) for cpus in choices)


def _hosts_for(cpu: Cpu, table: Table, offers: Sequence[Offer]) -> tuple[int, ...]:
    """Return the indexes of the offers that can best run `cpu`, and would all run it alike."""
    merits = [_preference(choose([cpu.name], table, offer.machine)[0]) for offer in offers]
    best = [host for host, merit in enumerate(merits) if merit == _preference(cpu)]
    return tuple(host for host in best if cpu.emulated or offers[host].machine == offers[best[0]].machine)


def share_out(plan: Plan, offers: Sequence[Offer]) -> list[Share]:
    """Divide `plan` into one share for each offer, keeping both sides of a cell together."""
    spec = plan.spec
    able = {cpu.name: _hosts_for(cpu, spec.table, offers) for cpu in plan.cpus}
    pools: dict[tuple[int, ...], list[Sides]] = defaultdict(list)
    for sides in in_order(plan):
        pools[able[sides[0].cpu.name]].append(sides)
    checks: dict[int, list[Sides]] = defaultdict(list)
    for hosts, groups in pools.items():
        parts = divided(groups, [offers[host].weight for host in hosts], spec.times)
        for host, stretch in zip(hosts, parts, strict=True):
            checks[host] += stretch
    builds: dict[int, list[RecordKey]] = defaultdict(list)
    for build in (plan.builds[id] for id in spare_builds(plan)):
        of_its_arch = (cpu for cpu in plan.cpus if cpu.target.arch == build.arch)
        cpu = build.cpu or max(of_its_arch, key=_preference, default=None)
        # A build for the build machine is made wherever another needs it.
        for host in range(len(offers)) if build.build.arch == "host" or not cpu else able[cpu.name][:1]:
            builds[host].append(build.id)

    shares = []
    for host, offer in enumerate(offers):
        place = partial(choose, table=spec.table, machine=offer.machine)
        own = make_plan(spec, place, offer.machine.arch) if len(offers) > 1 else plan
        part = portion(own, checks[host], (id for id in builds[host] if id in own.builds))
        shares.append(Share(part, tuple(dict.fromkeys(sides[0].cpu.name for sides in checks[host]))))
    return shares
