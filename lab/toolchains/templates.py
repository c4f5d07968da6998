"""The scripts and toolchain files in `files/`, with `@NAME@` where a value goes."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from lab.toolchains.commands import SHELL_PATTERNS

_PLACE = re.compile(r"@([A-Z]+)@")


@cache
def template(name: str | Path) -> str:
    """Return a file of `files/`, or one at an absolute path, with the patterns of `commands` filled in."""
    text = (Path(__file__).with_name("files") / name).read_text()
    return _PLACE.sub(lambda match: SHELL_PATTERNS.get(match[1], match[0]), text)


def filled(name: str, values: Mapping[str, str]) -> str:
    return _PLACE.sub(lambda match: values[match[1]], template(name))
