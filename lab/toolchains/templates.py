"""The scripts and toolchain files in `files/`, with `@NAME@` where a job's own values go."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path


@cache
def template(name: str) -> str:
    return (Path(__file__).with_name("files") / name).read_text()


def filled(name: str, values: Mapping[str, str]) -> str:
    return re.sub(r"@([A-Z]+)@", lambda match: values[match[1]], template(name))
