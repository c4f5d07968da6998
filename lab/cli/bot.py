"""`lab bot`."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lab.cli.options import Command
from lab.cli.publish import say, uploading
from lab.errors import UsageError

if TYPE_CHECKING:
    from lab.forges.address import ForgeKind


# Options of `lab run` that a request decides, and those that would undo what the bot promises.
_SET_BY_REQUEST = ("scenarios", "pulls", "out")
_NOT_FOR_RUNS = ("trust_pulls", "publish", "resume", "dry_run", "incremental", "detach", "shard")


def _seconds(_context: object, _parameter: object, text: str) -> float:
    from lab.config.fields import parse_duration

    try:
        seconds = float(parse_duration(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not 0 < seconds < 1e9:
        raise click.BadParameter("it must be more than nothing, and less than 30 years")
    return seconds


def _time(name: str, default: str, text: str) -> Callable[[Command], Command]:
    return click.option(
        name, default=default, callback=_seconds, metavar="TIME", help=f"{text}; {default} by default."
    )


@click.command()
@click.argument("repository")
@click.argument("words", metavar="[SCENARIO...] [-- OPTIONS OF lab run]", nargs=-1)
@click.option("--allow", multiple=True, required=True, metavar="USERS", help="Who may ask for a test.")
@click.option("--name", metavar="NAME", help="The name to answer to; the token's user by default.")
@click.option(
    "--forge", "kind", type=click.Choice(["github", "gitlab"]), help="Where the address does not tell."
)
@_time("--interval", "60s", "Between polls")
@click.option("--once", is_flag=True, help="Poll once, do what was asked, and end.")
@_time("--since", "1d", "How far back the very first poll looks")
@_time("--timeout", "24h", "For one request")
@click.option("--state", type=click.Path(path_type=Path), metavar="DIR", help="For its requests and runs.")
@uploading
def command(
    repository: str,
    words: tuple[str, ...],
    allow: tuple[str, ...],
    name: str | None,
    kind: "ForgeKind | None",
    once: bool,
    state: Path | None,
    upload: bool | None,
    interval: float,
    since: float,
    timeout: float,
) -> int:
    from lab.cache.store import Cache
    from lab.config.places import cache_root, state_folder
    from lab.forges.address import parse_repository
    from lab.forges.connect import signed_in
    from lab.publish.bot.ledger import open_ledger
    from lab.publish.bot.service import Bot, Settings
    from lab.publish.publication import PublishOptions, check_upload
    from lab.system.digests import digest

    where = parse_repository(repository, kind)
    scenarios, options = _split(words)
    allowed = frozenset(user.lstrip("@").lower() for text in allow for user in text.replace(",", " ").split())
    if not allowed:
        raise UsageError("--allow: name the users who may ask for a test")
    forge = signed_in(where)
    name = (name or forge.user() or "").lstrip("@")
    if not re.fullmatch(r"[\w.\[\]-]+", name):
        raise UsageError(
            "the bot needs a name of letters, digits, dots and dashes", hint="Give it one with --name."
        )
    check_upload(forge, PublishOptions(upload=upload), private=forge.is_private())

    settings = Settings(
        name=name, allowed=allowed, scenarios=scenarios, upload=upload, options=options, timeout=timeout
    )
    folder = state or state_folder() / "bot" / f"{name.lower()}-{digest(where.url.lower())[:8]}"
    with open_ledger(folder.absolute(), datetime.now(UTC) - timedelta(seconds=since)) as ledger:
        say(f"Watching {where.url} for `@{name} please test`. The state is in {folder}.")
        while True:
            # Opened each time, so that a prune can take what an old request used.
            with Cache(cache_root()) as cache:
                fine = Bot(forge, settings, ledger, cache, say).poll()
            if once:
                return 0 if fine else 3
            time.sleep(interval)


def _split(words: tuple[str, ...]) -> tuple[tuple[Path, ...], tuple[str, ...]]:
    """Split `words` into scenarios and options for `lab run`, and check both before the first request."""
    from lab.cli import run
    from lab.scenario.load import load, locate

    first = next((number for number, word in enumerate(words) if word.startswith("-")), len(words))
    names, options = words[:first], words[first:]
    given = run.command.make_context("lab run", list(options)).params
    for parameter in run.command.params:
        if parameter.name in _SET_BY_REQUEST + _NOT_FOR_RUNS and given[parameter.name]:
            what = "a scenario" if parameter.name == "scenarios" else parameter.opts[-1]
            raise UsageError(f"{what} can't be among the options for the bot's runs")
    return tuple(Path(name) if Path(name).is_dir() else load(locate(name)).path for name in names), options
