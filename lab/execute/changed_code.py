"""The files of code that a run's change edits, and the instruments' setups that follow from them."""

from contextlib import suppress
from functools import partial

from lab.checks.instruments import INSTRUMENTS
from lab.checks.instruments.coverage.changes import ChangedFile, changed_files
from lab.checks.observer import Setup
from lab.errors import LabError
from lab.execute.context import RunContext


def changed_code(context: RunContext) -> list[ChangedFile]:
    return context.memo.get("changed code", partial(_compare_sides, context))


def build_setup(instrument: str | None, context: RunContext) -> Setup:
    """Return what the named `instrument` adds to the jobs of its builds."""
    if instrument not in INSTRUMENTS:
        return Setup()
    make = partial(INSTRUMENTS[instrument].for_build, partial(changed_code, context), context.cache)
    return context.memo.get(("build setup", instrument), make)


def _compare_sides(context: RunContext) -> list[ChangedFile]:
    sides = context.spec.sides
    if len(sides) < 2 or sides[0].sources == sides[1].sources:
        return []
    with suppress(LabError):  # The build or check that needs a lost source reports it.
        base, patched = (
            {name: context.source_layers(side, (name,))[0] / name for name in side.scenario.own_sources}
            for side in sides
        )
        declared = (item for side in sides for item in side.scenario.sources.items())
        return changed_files(base, patched, (name for name, source in declared if source.auxiliary))
    return []
