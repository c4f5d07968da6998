"""Combine what several checks, hosts or shards saw of the changed lines."""

from collections.abc import Iterable
from dataclasses import replace

from lab.results.model import LineCoverage


def merged(lines: Iterable[LineCoverage]) -> tuple[LineCoverage, ...]:
    """Return one entry for each line, with the targets of all its entries in `lines`."""
    found: dict[tuple[str, str, int], LineCoverage] = {}
    for line in lines:
        known = found.setdefault(place := (line.source, line.file, line.line), line)
        found[place] = replace(
            known,
            compiled=tuple(sorted({*known.compiled, *line.compiled})),
            ran=tuple(sorted({*known.ran, *line.ran})),
            ran_in_build=known.ran_in_build or line.ran_in_build,
        )
    return tuple(found[place] for place in sorted(found))
