"""The compiler's warnings in a build log, and which of them a change brought."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from lab.logs.log_blocks import blocks, decode
from lab.logs.signature import normalize
from lab.system.text import shorten

MAX_WARNINGS = 2000
MORE = "(more warnings, not listed)"
"""The last entry of a list that was cut."""

_WORDS = (b": warning: ", b": Warning: ")
_WARNING = re.compile(
    r"(?!\S*(?:[Mm]akefile[\w.]*|\.(?:mk|make|am|ac|m4)):)"  # make's and autoconf's are not the compiler's
    r"(?:[^\s:|][^:|]*+(?::\d++){1,2}|\S*\b(?:ld|ld\.\w+|cc1\w*|f951|lto1|gcc"
    r"|g\+\+|cc|c\+\+|clang\S*)): [wW]arning: "
)


def compiler_warnings(log: Path) -> tuple[str, ...]:
    """Each distinct warning line, sorted, since a parallel build prints them in any order."""
    found: set[str] = set()
    with log.open("rb") as file:
        for block in blocks(file):
            lines = {block.data[a:b] for a, b in block.lines_with(block.holds(_WORDS))}
            found.update(shorten(line, 300) for line in map(decode, lines) if _WARNING.match(line))
            if len(found) > MAX_WARNINGS:
                found = set(sorted(found)[: MAX_WARNINGS + 1])
    listed = sorted(found)
    return (*listed[:MAX_WARNINGS], MORE) if len(listed) > MAX_WARNINGS else tuple(listed)


def new_warnings(base: Iterable[str], patched: Iterable[str]) -> tuple[str, ...]:
    """The warnings of `patched` that `base` doesn't have, at whichever line of the same file."""
    before, after = dict.fromkeys(base), dict.fromkeys(patched)
    if MORE in before:
        # Base's list says nothing of files that sort after its last whole one.
        last_file = max((line.partition(":")[0] for line in before if line != MORE), default="")
        after = {line: None for line in after if line < last_file}
    moved = Counter(normalize(line) for line in before if line not in after)
    new = []
    for line in after:
        if line in before or line == MORE:
            continue
        moved[key := normalize(line)] -= 1
        if moved[key] < 0:
            new.append(line)
    return tuple(new)
