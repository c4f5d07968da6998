"""`lab init`."""

from pathlib import Path

import click

from lab.errors import UsageError
from lab.projects import MARKERS, kinds_in, scenario_for

FILE = Path("scenario.yaml")


@click.command()
@click.option("--kind", type=click.Choice(list(MARKERS)), help="The build system, if there are several.")
@click.option("--force", is_flag=True, help=f"Replace {FILE}.")
def command(kind: str | None, force: bool) -> None:
    if (FILE.exists() or FILE.is_symlink()) and not force:
        raise UsageError(f"{FILE} exists already", hint="`lab init --force` replaces it.")
    folder = Path.cwd()
    kinds = [kind] if kind else kinds_in(folder)
    if not kinds:
        raise UsageError(
            f"found no CMake, Meson, Autotools or Python project in {folder}",
            hint="Run this in the project's top folder, or copy a scenario from `lab list --json`.",
        )
    FILE.write_text(scenario_for(folder, kinds[0]))
    click.echo(f"Wrote {FILE} ({kinds[0]}). Run it with: lab run {FILE}")
    for other in kinds[1:]:
        click.echo(f"To build it with {other} instead: lab init --force --kind {other}")
