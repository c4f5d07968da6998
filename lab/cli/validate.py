"""`lab validate`."""

import click


@click.command()
@click.argument("names", metavar="SCENARIO|FOLDER|RECIPE...", nargs=-1, required=True, type=click.Path())
def command(names: tuple[str, ...]) -> None:
    from lab import api
    from lab.projects.registry import Named
    from lab.scenario.load import Loaded

    for subject in api.read_all(names, api.Request()):
        api.validate(subject)
        if isinstance(subject, Loaded):
            click.echo(f"{subject.path}: valid")
        elif isinstance(subject, Named):
            click.echo(f"{' '.join(subject.project.names)}: valid")
