"""`lab repro`."""

from pathlib import Path
from typing import Any

import click

from lab.cli import options as shared
from lab.cli.run import exit_status
from lab.system.text import printable

_MOST = 20


@click.command()
@shared.stored_run
@shared.selecting
@shared.running
@shared.hosts
@shared.out_folder
def command(reference: str | None, out: Path | None, **given: Any) -> int:
    from lab import api
    from lab.cli.progress import shown
    from lab.reports.terminal import show

    original, request, options = api.open_run(reference), shared.request(given), shared.options(given)
    with shown() as progress:
        run, found = api.replay(
            original, request, options, out=out, progress=progress, command=shared.command_line()
        )
    show(run)
    lines = ["", *found.unmatched, found.summary, *(f"  {line}" for line in found.differences[:_MOST])]
    click.echo(printable("\n".join(lines)))
    return exit_status([run])
