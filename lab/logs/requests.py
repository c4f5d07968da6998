"""The lines by which `libexec/enter` marks, in a program's own output, what it asked for in vain."""

import re
from collections.abc import Iterable, Iterator

_ASKED, _SOUGHT = "lab: a program asked the emulator for ", "lab: a program looked in vain for "


def lines_for(requests: Iterable[str], sought: Iterable[str]) -> Iterator[str]:
    yield from (_ASKED + request for request in requests)
    yield from (_SOUGHT + path for path in sought)


def requests_in(output: str) -> set[str]:
    return set(re.findall(rf"{_ASKED}(\w+)", output))


def sought_in(output: str) -> list[str]:
    """Return what was sought, but for what the program then said that it does without."""
    return re.findall(rf"(?m){_SOUGHT}(.+)$(?!\n+.*(?i:\bskip))", output)
