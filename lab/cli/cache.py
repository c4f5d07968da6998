"""`lab cache`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lab.cli.options import as_json
from lab.cli.table import print_listing
from lab.errors import UsageError


@click.command()
@click.option("--older-than", metavar="AGE", help="Remove what has not been used for this long, such as 30d.")
@click.option(
    "--max-size", metavar="SIZE", help="Remove the least recently used, down to a size such as 20G."
)
@as_json
def command(older_than: str | None, max_size: str | None, as_json: bool) -> None:
    from lab.cache import pruning
    from lab.cache.store import Cache
    from lab.config.fields import parse_duration, parse_size
    from lab.config.places import cache_root

    age = _parsed("--older-than", parse_duration, older_than)
    size = _parsed("--max-size", parse_size, max_size)
    with Cache(cache_root()) as cache:
        if age is not None or size is not None:
            removed = []
            for part in {cache, cache.job_cache}:
                removed += [entry.size for entry in pruning.prune(part, older_than=age, max_size=size)]
            click.echo(f"Removed {len(removed)} entries, {_size(sum(removed))}.", err=True)
        entries = pruning.entries(cache, with_runs=True)
        rows = [
            _row(kind, [entry.size for entry in entries if entry.kind == kind], cache.root / kind)
            for kind in sorted({entry.kind for entry in entries})
        ]
        rows.append(_row("total", [entry.size for entry in entries], cache.root))
        if cache.job_cache is not cache:
            rows.append(
                _row(
                    "local", [entry.size for entry in pruning.entries(cache.job_cache)], cache.job_cache.root
                )
            )
    print_listing(rows, ("kind", "entries", "size", "path"), as_json=as_json)


def _row(kind: str, sizes: list[int], path: Path) -> dict[str, Any]:
    total = sum(sizes)
    return {"kind": kind, "entries": len(sizes), "bytes": total, "size": _size(total), "path": str(path)}


def _parsed(option: str, parse: Callable[[Any], Any], text: str | None) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def _size(count: int) -> str:
    return f"{count / (1 << 30):.1f} GiB" if count >= 1 << 30 else f"{count / (1 << 20):.1f} MiB"
