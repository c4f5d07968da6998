"""`lab report`."""

import sys

import click

from lab.cli.options import stored_run
from lab.reports import FORMATS, pieces


@click.command()
@stored_run
@click.option("--format", "format_", type=click.Choice(FORMATS), default="text", help="text by default.")
def command(reference: str | None, format_: str) -> None:
    from lab.reports.terminal import show
    from lab.runs.folders import open_run

    run = open_run(reference)
    if format_ == "text":
        show(run)
    else:
        sys.stdout.buffer.writelines(piece.encode(errors="replace") for piece in pieces(run, format_))
