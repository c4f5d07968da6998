"""`lab runs`."""

import click

from lab.cli.options import as_json
from lab.cli.table import print_listing


@click.command()
@as_json
def command(as_json: bool) -> None:
    from datetime import datetime

    from lab.errors import UsageError
    from lab.reports import facts
    from lab.results.folder import read
    from lab.runs.folders import is_running
    from lab.runs.index import known_runs

    rows: list[dict[str, object]] = []
    for id, folder in known_runs():
        try:
            results = read(folder).results
        except UsageError as error:
            click.echo(f"lab: {error.message}", err=True)
            continue
        started = results.started
        if started and not as_json:
            started = f"{datetime.fromisoformat(started).astimezone():%Y-%m-%d %H:%M}"
        result = results.result if as_json else facts.result(results).word
        if results.result == "interrupted" and is_running(folder):
            result = "running" if as_json else "RUNNING"
        rows.append(
            {
                "id": id,
                "started": started,
                "result": result,
                "scenario": results.scenario.name,
                "time": facts.duration(results.seconds),
                "seconds": results.seconds,
                "folder": str(folder),
            }
        )
    print_listing(rows, ("id", "started", "result", "scenario", "time", "folder"), as_json=as_json)
