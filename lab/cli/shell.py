"""`lab shell`."""

from typing import TYPE_CHECKING, Any

import click

from lab.cli import options as shared
from lab.errors import UsageError

if TYPE_CHECKING:
    from lab.plan.model import BuildPlan, CheckPlan, Plan
    from lab.results.model import CheckResult, Results


@click.command()
@shared.stored_run
@shared.selecting
@click.option(
    "--gdb", is_flag=True, help="Run the check's command, and stop at its crash, or else at its start."
)
@shared.running
def command(reference: str | None, gdb: bool, **given: Any) -> int:
    from lab import api
    from lab.cli.progress import Lines
    from lab.execute.session import Session
    from lab.execute.shell import open_shell

    run = api.open_run(reference)
    with Session(shared.options(given), Lines()) as session:
        plan = session.plan(api.recorded_spec(run, session, shared.request(given)))
        chosen, record = _choose(plan, run.results, crashed=gdb)
        with session.cache.scratch() as folder, session.context(plan.spec, folder) as context:
            return open_shell(plan, chosen, context, gdb=gdb, record=record)


def _choose(
    plan: "Plan", results: "Results", *, crashed: bool
) -> tuple["BuildPlan | CheckPlan", "CheckResult | None"]:
    """Return the first selected failure, patched side first, or else the first check, with its record."""
    from lab.results.key import RecordKey
    from lab.spec.model import selects

    globs = plan.spec.selection.cases
    checks = {RecordKey.of(record): record for record in results.checks}
    failed = {RecordKey.of(record) for record in results.builds if record.outcome == "failed"}
    ranked: list[tuple[tuple[bool, ...], BuildPlan | CheckPlan, CheckResult | None]] = [
        ((bool(globs), crashed, crashed, False, id.side == "base"), build, None)
        for id, build in plan.builds.items()
        if id in failed
    ]
    for id, cell in plan.checks.items():
        if not cell.skip and not cell.reference_only:
            record = checks.get(id)
            cases = [case for case in record.cases if selects(globs, case.name)] if record and globs else []
            rank = (
                bool(globs) and not any(case.outcome == "failed" for case in cases),
                crashed and not (record and record.signal),
                crashed and bool(globs) and not any(case.signal for case in cases),
                not record or record.outcome != "failed",
                id.side == "base",
            )
            ranked.append((rank, cell, record))
    if not ranked:
        raise UsageError(
            "that selects no check and no failed build", hint="`lab report` shows the run's cells."
        )
    return min(ranked, key=lambda one: one[0])[1:]
