"""The copies of a check's plan that its instruments run, each with builds of its own if it needs them."""

from collections.abc import Callable
from dataclasses import replace

from lab.checks.instruments import INSTRUMENTS, chosen
from lab.checks.instruments.instrument import Instrument, Setup
from lab.plan.model import BuildPlan, CheckPlan
from lab.results.key import RecordKey
from lab.scenario.model import Env
from lab.spec.model import RunSpec

_AXIS = "INSTRUMENT"
"""It sets a copy's builds, and so their logs, apart from the ordinary ones."""


def wanted(spec: RunSpec, cell: CheckPlan) -> tuple[str, ...]:
    """Return the names of the instruments for `cell`. Base gets the patched side's too, to be compared."""
    scenarios = [one.scenario for one in spec.sides]
    checks = [check for one in scenarios for check in one.checks if check.name == cell.check.name]
    levels = ([name for one in owners for name in one.instrument] for owners in (scenarios, checks))
    return () if cell.reference_only else chosen(*map(tuple, levels), spec.selection.instruments)


class Copies:
    """The builds that instruments need beside the ordinary ones. Cells that share a build share its copy."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._copies: dict[tuple[str, BuildPlan], BuildPlan] = {}
        self.builds: dict[RecordKey, BuildPlan] = {}
        self.originals: dict[RecordKey, BuildPlan] = {}

    def of(
        self, builds: tuple[BuildPlan, ...], name: str, change: Callable[[BuildPlan], BuildPlan]
    ) -> tuple[BuildPlan, ...]:
        """Return a stack of `builds` with `change` applied to each. One that stays the same is not copied."""
        for build in builds:
            if (name, build) not in self._copies:
                copy = replace(
                    change(build),
                    id=build.id._replace(axes=(*build.id.axes, (_AXIS, name))),
                    needs=self.of(build.needs, name, change),
                )
                self._copies[name, build] = build if copy.key == build.key else copy
                if copy.key != build.key:
                    self.builds[copy.id], self.originals[copy.id] = copy, build
        return tuple(self._copies[name, build] for build in builds)

    def passes(self, cell: CheckPlan) -> list[tuple[Instrument, CheckPlan | str]]:
        """Return each instrument that looks for faults in `cell`, with its plan or with why it can't."""
        names = wanted(self._spec, cell) if cell.runs and cell.check.kind.runs_code else ()
        instruments = (INSTRUMENTS[name] for name in names if name in INSTRUMENTS)
        return [(one, _obstacle(cell) or self._plan(one, cell)) for one in instruments]

    def _plan(self, instrument: Instrument, cell: CheckPlan) -> CheckPlan:
        check = slower(cell, instrument.slowdown).check
        if not instrument.compiler_flags:
            return replace(cell, check=check)
        flags: Env = {"LAB_COMPILER_FLAGS": f"$LAB_COMPILER_FLAGS {instrument.compiler_flags}"}

        def change(build: BuildPlan) -> BuildPlan:
            if build.build.arch == "host":
                return build
            image = replace(build.image, sanitizers=True)
            setup = Setup(env=instrument.build_env)
            return replace(build, settings=(*build.settings, flags), image=image, setup=setup)

        return replace(
            cell,
            check=check.model_copy(update={"env": {**check.env, **flags}}),
            builds=self.of(cell.builds, instrument.name, change),
            image=replace(cell.image, sanitizers=True),
        )


def slower(cell: CheckPlan, times: int) -> CheckPlan:
    """Return `cell` for a run under an instrument: with more time, and with no log of its instructions."""
    changes = {"timeout": times * cell.check.timeout, "expect_isa": ()}
    return replace(cell, check=cell.check.model_copy(update=changes))


def _obstacle(cell: CheckPlan) -> str | None:
    if cell.check.kind.measures_cost:
        return f"it would change what a `{cell.check.kind.key}` check measures"
    return None
