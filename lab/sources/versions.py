"""Versions of any software, compared by their numbers."""

import re
from collections.abc import Iterable
from itertools import zip_longest


def numbers(version: str) -> tuple[int, ...]:
    """Return the numbers of a version's first run of digits and dots. A date is three numbers."""
    version = re.sub(r"^(20\d\d)-?(\d\d)-?(\d\d)", r"\1.\2.\3", version)
    found = re.search(r"\d{1,15}(?:[._]\d{1,15})*", version)
    return tuple(map(int, re.split(r"[._]", found[0]))) if found else ()


def upstream(debian: str) -> str:
    """Return the software's own version in a Debian package's, as 1.3.1 in `1:1.3.dfsg+really1.3.1-1`."""
    return re.sub(r"^.*really[.-]?|^\d+:|[+~].*|\.(?:dfsg|ds).*|-[^-]*$", "", debian)


def distance(wanted: str, version: str) -> tuple[int, ...]:
    """Return a key by which the nearest version sorts first. A newer one is nearer than an older one."""
    pairs = zip_longest(numbers(wanted), numbers(version), fillvalue=0)
    for place, (ours, theirs) in enumerate(pairs):
        if ours != theirs:
            later = numbers(version)[place + 1 :]
            return (-place, 2 * abs(ours - theirs) + (theirs < ours), *(-number for number in later))
    return (-1 << 30, wanted != version)


def nearest(wanted: str, versions: Iterable[str]) -> str | None:
    return min(sorted(versions), key=lambda version: distance(wanted, version), default=None)
