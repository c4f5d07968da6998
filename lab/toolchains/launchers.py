"""The files by which the name of a toolchain's program leads to its wrapper in `scripts/`."""

import shlex
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from lab.toolchains import wrappers

_START = "import sys; sys.path.append('/lab'); from toolchains.{} import main; sys.exit(main({!r}, {!r}))"


def plain(folder: str, programs: Iterable[str]) -> dict[str, str]:
    return {f"{wrappers.FOLDER}/{name}": f'#!/bin/sh\nexec {folder}/bin/{name} "$@"\n' for name in programs}


def wrapped(
    module: str, programs: Iterable[str], settings: Mapping[str, object], python: str
) -> dict[str, str]:
    """Return what makes each of `programs` call `main` in `module`, with its own name and `settings`."""
    made = dict(_modules())
    for name in programs:
        start = shlex.quote(_START.format(module, name, settings))
        made[f"{wrappers.FOLDER}/{name}"] = f'#!/bin/sh\nexec {python} -ISB -X utf8 -c {start} "$@"\n'
    return made


@cache
def _modules() -> dict[str, str]:
    files = sorted(Path(__file__).with_name("scripts").glob("*.py"))
    return {f"/lab/toolchains/{file.name}": file.read_text() for file in files}
