"""`lab cache`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lab.cli.options import as_json, parsed
from lab.cli.table import print_listing

if TYPE_CHECKING:
    from lab.cache.pruning import Entry

_LARGE, _MOST_LARGE = 20 << 20, 20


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
    from lab.config.places import cache_limit, cache_root

    age = parsed("--older-than", parse_duration, older_than)
    size = parsed("--max-size", parse_size, max_size)
    with Cache(cache_root()) as cache:
        if age is not None or size is not None:
            removed = []
            for part in {cache, cache.job_cache}:
                removed += [entry.size for entry in pruning.prune(part, older_than=age, max_size=size)]
            click.echo(f"Removed {len(removed)} entries, {pruning.in_units(sum(removed))}.", err=True)
        entries = pruning.entries(cache, with_runs=True)
        rows = [
            _row(kind, [entry for entry in entries if entry.kind == kind], cache.root / kind)
            for kind in sorted({entry.kind for entry in entries})
        ]
        rows.append(total := _row("total", entries, cache.root))
        if cache.job_cache is not cache:
            rows.append(_row("local", pruning.entries(cache.job_cache), cache.job_cache.root))
    print_listing(rows, ("kind", "entries", "size", "path"), as_json=as_json)
    if not as_json:
        if total["largest"]:
            click.echo()
            print_listing(total["largest"], ("size", "kind", "last_used", "what"), as_json=False)
        limit = pruning.in_units(cache_limit())
        click.echo(f"\nA run prunes it beyond {limit} (LAB_CACHE_SIZE), not counting runs and bisections.")


def _row(kind: str, entries: list["Entry"], path: Path) -> dict[str, Any]:
    from lab.cache.pruning import in_units

    total = sum(entry.size for entry in entries)
    largest = [
        {
            "size": in_units(entry.size),
            "bytes": entry.size,
            "kind": entry.kind,
            "last_used": time.strftime("%F", time.localtime(entry.used)) if entry.used else None,
            "what": entry.about,
        }
        for entry in sorted(entries, key=lambda entry: -entry.size)[:_MOST_LARGE]
        if entry.size >= _LARGE
    ]
    counts = {"entries": len(entries), "bytes": total, "size": in_units(total)}
    return {"kind": kind, **counts, "path": str(path), "largest": largest}
