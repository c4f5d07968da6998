"""`lab validate`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from lab.errors import UsageError

if TYPE_CHECKING:
    from lab.scenario.load import Loaded


@click.command()
@click.argument("scenarios", metavar="SCENARIO...", nargs=-1, required=True, type=click.Path())
def command(scenarios: tuple[str, ...]) -> None:
    for loaded in load_all(scenarios):
        click.echo(f"{loaded.path}: valid")


def load_all(names: Iterable[str]) -> list["Loaded"]:
    """Load the scenarios, or raise one UsageError with the problems of every file."""
    from lab.scenario.load import load, locate

    scenarios, problems = [], []
    for name in names:
        try:
            scenarios.append(load(locate(name)))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    return scenarios
