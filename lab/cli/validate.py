"""`lab validate`."""

import click


@click.command()
@click.argument("names", metavar="SCENARIO|FOLDER|RECIPE...", nargs=-1, required=True, type=click.Path())
def command(names: tuple[str, ...]) -> None:
    from lab.projects.registry import Named
    from lab.scenario.load import Loaded
    from lab.spec.request import Request
    from lab.spec.subjects import read_all

    for subject in read_all(names, Request()):
        if isinstance(subject, Loaded):
            click.echo(f"{subject.path}: valid")
        elif isinstance(subject, Named):
            from lab import api

            api.validate(subject)
            click.echo(f"{' '.join(subject.project.names)}: valid")
