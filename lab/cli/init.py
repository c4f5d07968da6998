"""`lab init`."""

from typing import Any

import click

from lab.cli import options as shared
from lab.errors import UsageError


@click.command()
@click.argument("names", metavar="[FOLDER|RECIPE...]", nargs=-1, type=click.Path())
@click.option("--kind", metavar="KIND", help="The build system, if there are several.")
@click.option("--force", is_flag=True, help="Replace scenario.yaml.")
@click.option("--print", "printing", is_flag=True, help="Print the scenario, and write no file.")
@shared.building
@shared.installing
def command(names: tuple[str, ...], kind: str | None, force: bool, printing: bool, **given: Any) -> None:
    from lab import api
    from lab.cli.progress import shown
    from lab.projects import registry
    from lab.projects.folder import systems_in
    from lab.projects.kind import SCENARIO_FILE
    from lab.scenario.load import load

    found = {name: registry.recognise(name, kind, written=False) for name in names or (".",)}
    for name in (name for name, one in found.items() if one is None):
        raise UsageError(f"{name} is neither a folder nor a recipe", hint="Name the project's top folder.")
    named, *more = registry.together(found.values())
    if more:
        raise UsageError("these make several scenarios; run `lab init` for each")
    assert named and named.kind
    file = named.project.folder / SCENARIO_FILE
    if (file.exists() or file.is_symlink()) and not (force or printing):
        raise UsageError(f"{file} exists already", hint="`lab init --force` replaces it.")
    with shown() as progress:
        text = api.scenario_text(named, api.Request(**given), progress)
    if printing:
        click.echo(text, nl=False)
        return
    file.write_text(text)
    description = load(file).scenario.description
    click.echo(f"Wrote {file}. {description}".strip() + f"\nRun it with: lab run {file}")
    for other in () if kind or names else systems_in(named.project.folder):
        if other.name not in description:
            click.echo(f"To build it with {other.name} instead: lab init --force --kind {other.name}")
