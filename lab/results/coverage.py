"""Combine what several checks, hosts or shards saw of the changed lines."""

import re
from collections.abc import Iterable
from dataclasses import replace

from lab.results.model import FileDiff, LineCoverage

_TEST = re.compile(r"(?:^|[/_.-])(?i:(?:unit)?test(?:s|ing|suite)?|bench(?:marks?)?)(?:[/_.\d-]|[A-Z])")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def merged(lines: Iterable[LineCoverage]) -> tuple[LineCoverage, ...]:
    """Return one entry for each line, with the targets of all its entries in `lines`."""
    found: dict[tuple[str, str, int], LineCoverage] = {}
    for line in lines:
        known = found.setdefault(place := (line.source, line.file, line.line), line)
        both = (known, line)
        found[place] = replace(
            known,
            compiled=tuple(sorted({*known.compiled, *line.compiled})),
            ran=tuple(sorted({*known.ran, *line.ran})),
            partly=any(one.ran for one in both) and all(one.partly for one in both if one.ran),
            preprocessed_away=any(one.preprocessed_away for one in both)
            and not any(one.compiled for one in both),
            ran_in_build=known.ran_in_build or line.ran_in_build,
            unknown=tuple(sorted({*known.unknown, *line.unknown} - {*known.ran, *line.ran})),
        )
    return tuple(found[place] for place in sorted(found))


def reconciled(
    lines: Iterable[LineCoverage], diffs: Iterable[FileDiff]
) -> tuple[tuple[LineCoverage, ...], tuple[FileDiff, ...]]:
    """Merge `lines` and `diffs`. Parts of a run may differ in which lines they could follow."""
    lines, files = merged(lines), dict[tuple[str, str], FileDiff]()
    measured = {(one.source, one.file, one.line) for one in lines if one.compiled or one.ran_in_build}
    for diff in diffs:
        known = files.get(file := (diff.source, diff.file), diff)
        left = (line for line in {*known.unmeasured, *diff.unmeasured} if (*file, line) not in measured)
        files[file] = replace(diff, unmeasured=tuple(sorted(left)))
    unmeasured = {(*file, line) for file, diff in files.items() for line in diff.unmeasured}
    return tuple(one for one in lines if (one.source, one.file, one.line) not in unmeasured), (
        *files.values(),
    )
