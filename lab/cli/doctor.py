"""`lab doctor`."""

import json
from dataclasses import asdict

import click

from lab.cli.options import as_json, runtime
from lab.errors import LabError
from lab.system.text import printable


@click.command()
@runtime
@as_json
def command(runtime: str, as_json: bool) -> int:
    from lab.hosts.doctor import examine

    found = examine(runtime)
    if as_json:
        click.echo(json.dumps({"ready": found.ready, **asdict(found)}, indent=2))
    else:
        for item in found.items:
            click.echo(printable(f"{item.status:8}{item.name:10}{item.detail}"))
            if item.fix:
                click.echo(printable(f"{'':18}fix: {item.fix}"))
        click.echo(f"Ready: runs will use the {found.runtime} runtime." if found.ready else "Not ready.")
    return 0 if found.ready else LabError.exit_code
