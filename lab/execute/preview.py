"""What a run would do, found out without building or downloading anything."""

from collections.abc import Iterator

from lab.execute import build_keys
from lab.execute.context import RunContext
from lab.plan.model import BuildPlan, Plan
from lab.sources.pinned import NOT_FETCHED
from lab.system.text import plural


def describe(plan: Plan, context: RunContext) -> Iterator[str]:
    builds, checks = plural(len(plan.every_build), "build"), plural(len(plan.checks), "check")
    yield f"{plan.spec.scenario.name}: {builds} and {checks}"
    yield "Targets"
    for cpu in plan.cpus:
        how = (
            f"can't run here: {cpu.unavailable}"
            if cpu.unavailable
            else "emulated"
            if cpu.emulated
            else "native"
        )
        yield f"  {cpu.name}: {how}"
    yield from ["Builds"] if plan.builds else []
    keys: dict[BuildPlan, str | None] = {}
    first: dict[str, BuildPlan] = {}
    for build in plan.every_build.values():
        inputs = _inputs(build, context, keys)
        keys[build] = inputs.clean_key() if inputs else None
        if build_keys.is_incremental(build, plan.spec):
            state = "incremental"
        elif inputs and inputs.cached():
            state = "cached"
        else:
            state = "to build" if first.setdefault(build.key, build) is build else "shared with base"
        yield f"  {build.id}: {state}"
    yield from ["Checks"] if plan.checks else []
    for cell in plan.checks.values():
        why_not = cell.skip or cell.cpu.unavailable
        yield f"  {cell.id}" + (f": skipped, {why_not}" if why_not else ": reference" * cell.reference_only)
        yield from (f"  {cell.id}: again, under {run.instrument}" for run in cell.instrumented if run.cell)


def _inputs(
    build: BuildPlan, context: RunContext, keys: dict[BuildPlan, str | None]
) -> build_keys.BuildInputs | None:
    image = context.memo.get(("cached", build.image), lambda: context.images.cached(build.image))
    needs = [key for need in build.needs if (key := keys[need])]
    fetched = all(NOT_FETCHED not in build.side_spec.sources[name].files for name in build.build.sources)
    if image is None or not fetched or len(needs) < len(build.needs):
        return None
    return build_keys.BuildInputs(context, build, image, needs)
