"""Plan the runs of a check under its instruments, and the copies of builds that those need."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lab.checks.instruments import COVERAGE, INSTRUMENTS, PROFILE, chosen
from lab.checks.instruments.instrument import Instrument
from lab.plan.model import BuildPlan, CheckPlan, InstrumentedRun
from lab.results.key import RecordKey
from lab.scenario.model import Env
from lab.spec.model import RunSpec
from lab.targets.choose import Cpu

_AXIS = "INSTRUMENT"
"""It sets a copy of a build, and so its log, apart from the ordinary build."""


def wanted(spec: RunSpec, check: str | None) -> tuple[str, ...]:
    """Return the instruments of the named `check`. Base gets the patched side's too, to be compared."""
    scenarios = [side.scenario for side in spec.sides]
    checks = [one for scenario in scenarios for one in scenario.checks if one.name == check]
    of_scenarios, of_checks = (
        tuple(name for owner in owners for name in owner.instrument) for owners in (scenarios, checks)
    )
    return chosen(of_scenarios, of_checks, spec.selection.instruments)


class InstrumentPlanner:
    """Adds the instruments' work to cells. Cells that share a build share its copy."""

    def __init__(self, spec: RunSpec, cpus: Iterable[Cpu]) -> None:
        self._cpus = [cpu for cpu in cpus if not cpu.unavailable]
        self._spec, (base, patched) = spec, (spec.sides[0].sources, spec.sides[-1].sources)
        self._changed = {
            name for name, one in patched.items() if name not in base or base[name].contents != one.contents
        }
        self._wanted: dict[str, tuple[str, ...]] = {}
        self._made: dict[tuple[str, BuildPlan], BuildPlan] = {}
        self.copies: dict[RecordKey, BuildPlan] = {}

    def with_instruments(self, cell: CheckPlan) -> CheckPlan:
        if (name := cell.check.name) not in self._wanted:
            self._wanted[name] = wanted(self._spec, name)
        cell = replace(cell, is_profiled=self._is_profiled(cell))
        instruments = (INSTRUMENTS[one] for one in self._wanted[name] if cell.runs)
        runs = tuple(self._run(one, cell) for one in instruments if self._watches(one, cell))
        return replace(cell, instrumented=runs) if runs else cell

    def add_unchecked(self, build: BuildPlan) -> None:
        """Copy a build of a scenario with no checks, for the instruments that learn from a build alone."""
        for instrument in (INSTRUMENTS[name] for name in wanted(self._spec, None)):
            if instrument.follows_change and build.id.side == "patched":
                self._copy(instrument, build)

    def _is_profiled(self, cell: CheckPlan) -> bool:
        """It costs so little that it comes with `coverage`, where two sides are compared."""
        spec, names = self._spec, self._wanted[cell.check.name]
        is_compared = len(spec.sides) == 2 and not spec.selection.side
        is_possible = cell.cpu.emulated and cell.check.kind.runs_tests and spec.uses_backport
        return is_possible and (PROFILE in names or (COVERAGE in names and is_compared))

    def _watches(self, instrument: Instrument[Any], cell: CheckPlan) -> bool:
        if not instrument.has_own_run:
            return cell.check.kind.runs_tests and all(map(instrument.obstacle, self._cpus))
        if instrument.follows_change:
            return bool(self._changed) and cell.id.side == "patched"
        # Where no CPU suits it, each check says so.
        is_for_others = instrument.obstacle(cell.cpu) and not all(map(instrument.obstacle, self._cpus))
        return cell.check.kind.runs_code and not is_for_others

    def _run(self, instrument: Instrument[Any], cell: CheckPlan) -> InstrumentedRun:
        check = cell.check
        obstacle = instrument.obstacle(cell.cpu)
        if check.kind.measures_cost and not instrument.follows_change:
            obstacle = f"it would change what a `{check.kind.key}` check measures"
        if obstacle:
            return InstrumentedRun(instrument.name, None, obstacle)
        env = {**check.env, **_flags(instrument), "LAB_INSTRUMENT": instrument.name}
        changes = {"timeout": instrument.slowdown * check.timeout, "expect_isa": (), "env": env}
        copy = replace(
            cell,
            check=check.model_copy(update=changes),
            builds=tuple(self._copy(instrument, build) for build in cell.builds),
            image=replace(cell.image, sanitizers=True) if instrument.compiler_flags else cell.image,
            reference=None if check.kind.exclusive else cell.reference,
        )
        return InstrumentedRun(instrument.name, copy)

    def _copy(self, instrument: Instrument[Any], build: BuildPlan) -> BuildPlan:
        """Return the instrument's copy of `build`, or `build` itself if the copy would be the same."""
        if (instrument.name, build) not in self._made:
            copy = replace(
                self._altered(instrument, build),
                id=build.id._replace(axes=(*build.id.axes, (_AXIS, instrument.name))),
                needs=tuple(self._copy(instrument, need) for need in build.needs),
                original=build,
            )
            if copy.key != build.key:
                self.copies[copy.id] = copy
            self._made[instrument.name, build] = self.copies.get(copy.id, build)
        return self._made[instrument.name, build]

    def _altered(self, instrument: Instrument[Any], build: BuildPlan) -> BuildPlan:
        if instrument.compiler_flags and build.build.arch == "target":
            settings, image = (*build.settings, _flags(instrument)), replace(build.image, sanitizers=True)
            return replace(build, settings=settings, image=image, instrument=instrument.name)
        sources = {name for one in (*build.needs, build) for name in one.build.sources}
        if instrument.follows_change and sources & self._changed:
            return replace(build, instrument=instrument.name)
        return build


def _flags(instrument: Instrument[Any]) -> Env:
    flags = instrument.compiler_flags
    return {"LAB_COMPILER_FLAGS": f"$LAB_COMPILER_FLAGS {flags}"} if flags else {}
