"""`lab init`."""

import click

from lab.cli import options as shared
from lab.errors import UsageError


@click.command()
@click.argument("names", metavar="[FOLDER|RECIPE...]", nargs=-1, type=click.Path())
@click.option("--kind", metavar="KIND", help="The build system, if there are several.")
@click.option("--force", is_flag=True, help="Replace scenario.yaml.")
@click.option("--print", "printing", is_flag=True, help="Print the scenario, and write no file.")
@shared.installing
def command(
    names: tuple[str, ...],
    kind: str | None,
    force: bool,
    printing: bool,
    packages: tuple[str, ...],
    pip: tuple[str, ...],
) -> None:
    from lab import api
    from lab.projects import registry
    from lab.projects.kind import SCENARIO_FILE
    from lab.projects.written import Written

    found = {name: registry.recognise(name, kind, written=False) for name in names or (".",)}
    for name in (name for name, one in found.items() if one is None):
        raise UsageError(f"{name} is neither a folder nor a recipe", hint="Name the project's top folder.")
    named, *more = registry.together(found.values())
    if more:
        raise UsageError("these make several scenarios; run `lab init` for each")
    assert named and named.kind
    request = api.Request(packages=packages, pip=pip)
    if printing:
        click.echo(api.scenario_text(named, request), nl=False)
        return
    file = named.project.folder / SCENARIO_FILE
    if (file.exists() or file.is_symlink()) and not force:
        raise UsageError(f"{file} exists already", hint="`lab init --force` replaces it.")
    file.write_text(api.scenario_text(named, request))
    click.echo(f"Wrote {file} ({named.kind.name}). Run it with: lab run {file}")
    for other in () if kind or names else registry.kinds_in(named.project.folder):
        if other is not named.kind and not isinstance(other, Written):
            click.echo(f"To build it with {other.name} instead: lab init --force --kind {other.name}")
