"""Where a project declares no tests: which of its programs are taken for tests."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from .commands import text_of

_PLAINLY = re.compile(r"(?:^|[._-])(?:unit|run)?tests?(?:$|[_-])|^(?:check|unit)$")
# As in `footest`, but not in `latest` or `fastest`.
_LOOSELY = re.compile(
    r"(?:^|[._-])(?i:(?:unit|run|self)?_?test)|[a-z\d]Test|(?<!la|as)(?<!con|pro|hor|rea)tests?$"
)
_MEASURES = re.compile(r"(?i)bench|perf|speed|fuzz")
_TAKES_INPUT = re.compile(
    r"\b(?:stdin|cin|scanf|getchar|fopen|ifstream)\b|\bopen\s*\(|\bargv\s*\[\s*[^0\s\]]"
)


def is_named_like_a_test(name: str) -> bool:
    return bool(_PLAINLY.search(name) or _LOOSELY.search(name)) and not _MEASURES.search(name)


def takes_input(sources: Iterable[Path]) -> bool:
    """Return whether a program may need an argument, input or a working directory."""
    return any(_TAKES_INPUT.search(text_of(file)) for file in sources)


def is_makes_test(name: str, top: Path) -> bool:
    """Return whether a Makefile's program is one. It starts in the sources, so it may read their files."""
    sources = (file for file in top.rglob(f"{glob.escape(name)}.*") if file.suffix in (".c", ".cc", ".cpp"))
    return bool(_PLAINLY.search(name)) or (is_named_like_a_test(name) and not takes_input(sources))
