"""Find the changed lines in a file that a compiler reads, which may be a copy, or patched by the build."""

from __future__ import annotations

import hashlib
import os
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

Ids = frozenset[int]
PARTS = 8
"""A line's bytes in the record of hits: one for each of its probes, and the last for all further ones."""


class Parts(Counter[int]):
    """How many probes each changed line has been given."""

    def next(self, id: int) -> int:
        """Return the byte of one more probe of the line `id`."""
        self[id] = min(self[id] + 1, PARTS)
        return id * PARTS + self[id] - 1


def changed_lines(path: str, data: bytes, files: list[dict[str, Any]]) -> dict[int, Ids]:
    """Return the changed lines among those of the file at `path`, if it is one of the changed `files`."""
    path, found = os.path.realpath(path), dict[int, Ids]()
    lines = [line.strip() for line in data.decode("utf-8-sig", "replace").split("\n")]
    for file in files:
        if _is_the_file(path, hashlib.sha256(data).hexdigest(), file):
            for hunk in file["hunks"]:
                if fits := _places(hunk["lines"], lines):
                    start = min(fits, key=lambda at: abs(at - hunk["start"]))
                    for offset, id in hunk["ids"]:
                        found[start + offset + 1] = found.get(start + offset + 1, frozenset()) | {id}
    return found


def copied_lines(data: bytes, files: list[dict[str, Any]], own: list[str]) -> tuple[dict[int, Ids], set[int]]:
    """Return the changed lines that an amalgamation has taken from `files`, with the lines around them.

    Also return those that it may as well have taken from a twin. `own` has its paths, if it is a source.
    """
    numbers, lines = _copyable(data)
    found, unsure = dict[int, Ids](), set[int]()
    for file, hunk in ((one, hunk) for one in files for hunk in one["hunks"]):
        offsets = [offset for offset, line in enumerate(hunk["lines"]) if survives_copying(line)]
        wanted, ids = [hunk["lines"][offset] for offset in offsets], dict(hunk["ids"])
        for start in _places(wanted, lines):
            lead = _lead_over_twins(file["path"], wanted, lines, start, own) if file["sha256"] else 1
            for at, offset in enumerate(offsets, start):
                if offset in ids and lead > 0:
                    found[numbers[at]] = found.get(numbers[at], frozenset()) | {ids[offset]}
                elif offset in ids and lead == 0:
                    unsure.add(ids[offset])
    return found, unsure


def _copyable(data: bytes) -> tuple[list[int], list[str]]:
    """Return the numbers and the texts of the lines that survive copying."""
    lines = [line.strip() for line in data.decode("utf-8-sig", "replace").split("\n")]
    numbers = [number for number, line in enumerate(lines, 1) if survives_copying(line)]
    return numbers, [lines[number - 1] for number in numbers]


def _places(wanted: list[str], lines: list[str]) -> list[int]:
    starts = (at for at, line in enumerate(lines) if wanted and line == wanted[0])
    return [at for at in starts if lines[at : at + len(wanted)] == wanted]


def _lead_over_twins(path: str, wanted: list[str], copy: list[str], start: int, own: list[str]) -> int:
    """Return by how many lines the `copy` around `start` is more like this source than like any other."""

    def agreement(source: list[str]) -> int:
        counts = (
            _equal_lines(source, at, copy, start, 1) + _equal_lines(source, at - 1, copy, start - 1, -1)
            for at in _places(wanted, source)
        )
        return max(counts, default=0)

    source = _source(f"/src/{path}")
    others = set(_holders(max(wanted, key=len), Path(path).suffix)) - {f"/src/{one}" for one in (path, *own)}
    # A much longer file is an amalgamation itself.
    twins = [twin for twin in map(_source, others) if 2 * len(twin) < 3 * len(source)]
    if not twins:
        return 1
    agreed = agreement(source)
    lead = agreed - max(map(agreement, twins))
    # A twin that holds all of the source may be a copy of it.
    return max(lead, 0) if agreed == len(source) else lead


def _equal_lines(ours: list[str], at: int, theirs: list[str], start: int, step: int) -> int:
    count = 0
    while 0 <= at < len(ours) and 0 <= start < len(theirs) and ours[at] == theirs[start]:
        at, start, count = at + step, start + step, count + 1
    return count


@cache
def _source(path: str) -> list[str]:
    return _copyable(Path(path).read_bytes())[1] if os.path.isfile(path) else []


@cache
def _holders(line: str, suffix: str) -> list[str]:
    command = ["grep", "-rlFZs", "--exclude-dir=.git", f"--include=*{suffix}", "-e", line[:1000], "/src"]
    return os.fsdecode(subprocess.run(command, stdout=subprocess.PIPE).stdout).split("\0")[:-1]


def survives_copying(line: str) -> bool:
    """Return whether every tool that makes an amalgamation leaves the stripped `line` as it is."""
    return bool(line) and not line.startswith(("#", "//", "/*", "* ", "*/"))


def _is_the_file(path: str, digest: str, file: dict[str, Any]) -> bool:
    def shared(other: str) -> int:
        ends = other.split("/")
        return sum(path.split("/")[-count:] == ends[-count:] for count in range(1, len(ends) + 1))

    own, parts = shared(file["path"]), file["path"].count("/")
    if file["sha256"] is None:  # Only a patch is known, whose first folder means nothing.
        tops = (path.rsplit("/", up)[0] for up in range(parts + 1, path.count("/")))
        meant = file["path"].partition("/")[2]
        return own >= parts and not any(os.path.exists(f"{top}/{meant}") for top in tops)
    # Another file of the tree may have the same name, and even the same text.
    if digest == file["sha256"]:
        return all(shared(twin) < own for twin, its_digest in file["namesakes"] if its_digest == digest)
    return own >= parts and all(
        shared(other) < own and its_digest != digest for other, its_digest in file["namesakes"]
    )
