"""Print a listing, as columns or as JSON."""

import json
from collections.abc import Mapping, Sequence

import click

from lab.system.text import printable


def print_listing(rows: Sequence[Mapping[str, object]], columns: Sequence[str], *, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    lines = [[name.replace("_", " ").upper() for name in columns]]
    lines += [[_text(row[name]) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def _text(value: object) -> str:
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return printable(" ".join(word for item in items for word in str(item).split()))
