"""`lab bundle`."""

from pathlib import Path

import click

from lab.cli.options import stored_run


@click.command()
@stored_run
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="NAME.lab.tar.gz by default.")
@click.option("--thin", is_flag=True, help="Leave out the sources that a replay can download.")
def command(reference: str | None, out: Path | None, thin: bool) -> None:
    from lab.runs import bundles, folders

    run = folders.open_run(reference)
    out = out or Path(f"{Path(run.results.scenario.name).name}.lab.tar.gz")
    bundles.pack(run, out, thin=thin)
    click.echo(out)
