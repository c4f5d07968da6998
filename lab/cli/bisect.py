"""`lab bisect`."""

from pathlib import Path
from typing import Any

import click

from lab.cli import options as shared
from lab.system.text import printable


@click.command()
@shared.stored_run
@click.option("--over", metavar="WHAT", help="commits, hunks, flags, files or versions; else what fits.")
@click.option("--good", metavar="END", help="What passes: a commit, flags, AXIS=VALUE or a version.")
@click.option("--bad", metavar="END", help="What fails; the run's failing cell by default.")
@click.option("--any-failure", is_flag=True, help="Count every failure of the check as the run's.")
@shared.selecting
@click.option("--source", "sources", multiple=True, metavar="NAME=PATH", help="A clone with the history.")
@shared.running
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The bisection's folder.")
def command(reference: str | None, out: Path | None, **given: Any) -> int:
    from lab import api
    from lab.bisect.model import EXIT_CODES
    from lab.cli.progress import shown

    request = shared.request(given, sources=shared.paths("--source", given["sources"]))
    question = api.Question(**{key: given[key] for key in ("over", "good", "bad", "any_failure")})
    original, options, line = api.open_run(reference), shared.options(given), shared.command_line()
    with shown() as progress:
        found = api.bisect(original, question, request, options, out=out, progress=progress, command=line)
    click.echo(printable("\n".join(found.summary)))
    click.echo(printable(f"{found.steps} steps and {found.builds} builds, in {found.folder}"))
    return EXIT_CODES[found.result]
