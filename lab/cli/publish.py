"""`lab publish`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lab.cli.options import including, stored_run
from lab.errors import Error, UsageError
from lab.system.text import printable

if TYPE_CHECKING:
    from lab.forges.address import Address
    from lab.publish.publication import Publication, PublishOptions
    from lab.results.folder import Run

uploading = click.option(
    "--upload/--comment-only",
    default=None,
    help="Whether the full report and the bundle go to a gist or snippet. They do, unless a gist would "
    "expose a private repository.",
)


@click.command()
@stored_run
@click.option(
    "--pr", "urls", multiple=True, metavar="URL", help="Post here, not on each one that was tested."
)
@click.option(
    "--format", type=click.Choice(["comment", "easybuild"]), default="comment", help="The comment's form."
)
@uploading
@including
@click.option("--label", metavar="TEXT", help="Tells which comment to update, in place of the host's name.")
@click.option("--dry-run", is_flag=True, help="Show what would be sent.")
def command(
    reference: str | None,
    urls: tuple[str, ...],
    format: str,
    upload: bool | None,
    include: tuple[str, ...],
    label: str | None,
    dry_run: bool,
) -> None:
    from lab.publish.publication import PublishOptions
    from lab.runs.folders import open_run

    to, options = addresses(urls), PublishOptions(format=format, upload=upload, label=label, include=include)
    _send(open_run(reference), to, options, dry_run=dry_run)


def addresses(words: Sequence[str]) -> list["Address"]:
    from lab.forges import pulls

    return [wanted.address for wanted in pulls.parse(words)]


def say(line: str) -> None:
    click.echo(printable(line), err=True)


def _send(run: "Run", to: Sequence["Address"], options: "PublishOptions", *, dry_run: bool = False) -> None:
    from lab.cache.store import Cache
    from lab.config.places import cache_root
    from lab.publish.publication import Publication

    with Cache(cache_root()) as cache:
        publication = Publication(run, to, options, cache, say)
        if dry_run:
            _preview(publication)
            return
        for comment, again in publication.send():
            click.echo(printable(f"{'Updated' if again else 'Posted'} {comment.url}"))


def check_before_run(pulls: Sequence[str], upload: bool | None) -> None:
    from lab.publish.publication import PublishOptions, check_rights

    if not pulls:
        raise UsageError("--publish needs --pr", hint="To post another run, use `lab publish --pr URL`.")
    check_rights(addresses(pulls), PublishOptions(upload=upload))


def send_after_run(run: "Run", pulls: Sequence[str], upload: bool | None) -> bool:
    """Publish `run` and return whether that worked. An error is printed, so the run's result stands."""
    from lab.publish.publication import PublishOptions
    from lab.reports.commands import nearby

    if run.results.result == "interrupted":
        return True
    try:
        # A run that could not fetch its pull requests does not name them.
        _send(run, () if run.results.change else addresses(pulls), PublishOptions(upload=upload))
    except Error as error:
        say(f"lab: {error}\nThe run is kept. Publish it with `lab publish {nearby(run.reference)}`.")
        return False
    return True


def _preview(publication: "Publication") -> None:
    uploads = False
    for address, body, with_files in publication.preview():
        say(f"Would comment on {address.url}:")
        click.echo(body)
        uploads |= with_files
    if uploads:
        folder = Path(tempfile.mkdtemp(prefix="lab-publish-"))
        say("Would upload:")
        for name, text in publication.attachments.files.items():
            (folder / name).write_text(text, encoding="utf-8")
            say(f"  {folder / name} ({(folder / name).stat().st_size:,} bytes)")
    say("Nothing was sent.")
