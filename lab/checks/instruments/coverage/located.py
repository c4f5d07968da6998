"""Find the changed lines in a file that a compiler reads, which may be a copy, or patched by the build."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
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
                size, wanted = len(hunk["lines"]), hunk["lines"]
                places = (at for at, line in enumerate(lines) if line == wanted[0])
                fits = [at for at in places if lines[at : at + size] == wanted]
                if fits:
                    start = min(fits, key=lambda at: abs(at - hunk["start"]))
                    for offset, id in hunk["ids"]:
                        found[start + offset + 1] = found.get(start + offset + 1, frozenset()) | {id}
    return found


def copied_lines(data: bytes, files: list[dict[str, Any]]) -> dict[int, Ids]:
    """Return the changed lines that an amalgamation has taken from `files`, with the lines around them."""
    numbered = enumerate((line.strip() for line in data.decode("utf-8-sig", "replace").split("\n")), 1)
    kept = [(number, line) for number, line in numbered if survives_copying(line)]
    lines, found = [line for _, line in kept], dict[int, Ids]()
    for hunk in (hunk for file in files for hunk in file["hunks"]):
        offsets = [offset for offset, line in enumerate(hunk["lines"]) if survives_copying(line)]
        wanted, ids = [hunk["lines"][offset] for offset in offsets], dict(hunk["ids"])
        for start in (at for at, line in enumerate(lines) if wanted and line == wanted[0]):
            for at, offset in (
                enumerate(offsets, start) if lines[start : start + len(wanted)] == wanted else ()
            ):
                if offset in ids:
                    found[kept[at][0]] = found.get(kept[at][0], frozenset()) | {ids[offset]}
    return found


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
