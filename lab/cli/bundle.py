"""`lab bundle`."""

from pathlib import Path

import click

from lab.cli.options import including, stored_run
from lab.system.text import printable


@click.command()
@stored_run
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="NAME.lab.tar.gz by default.")
@click.option("--thin", is_flag=True, help="Leave out the sources that a replay can download.")
@including
def command(reference: str | None, out: Path | None, thin: bool, include: tuple[str, ...]) -> None:
    from lab.cache.store import Cache
    from lab.config.places import cache_root
    from lab.runs import bundles, folders
    from lab.runs.private import shareable

    run = folders.open_run(reference)
    out = out or Path(f"{Path(run.results.scenario.name).name}.lab.tar.gz")
    with Cache(cache_root()) as cache, cache.scratch() as scratch:
        shared = shareable(run, include, scratch)
        bundles.pack(shared, run.folder, out, thin=thin)
    if shared.notice:
        click.echo(printable(shared.notice), err=True)
    click.echo(out)
