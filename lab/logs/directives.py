"""Lines by which a build step tells the lab what it is doing, such as `[lab] ::step configure`."""

import mmap
import os
import re
from dataclasses import dataclass
from pathlib import Path

from lab.logs.log_blocks import LAB_PREFIX, decode

_DIRECTIVE = re.compile(rb"%s::(step|note|error|substitute|met) (.{1,2000})" % re.escape(LAB_PREFIX.encode()))
_MOST = 500


@dataclass(frozen=True)
class Directives:
    """What a build's log says by its directives."""

    step: str | None = None
    """The last step that began."""
    start: int = 0
    """The byte of the log at which that step's output starts."""
    error: str | None = None
    """Why a failure says nothing about the software."""
    notes: tuple[str, ...] = ()
    substitutions: tuple[tuple[str, str], ...] = ()
    """What was wanted, and what was used for it."""
    needs_met: bool = False
    """Whether all that the software declares is there, so that to lack anything else is its own fault."""


def read_directives(log: Path, start: int = 0) -> Directives:
    """Return the directives of `log` from byte `start` on."""
    if not log.exists() or not log.stat().st_size:
        return Directives(start=start)
    with (
        log.open("rb") as file,
        mmap.mmap(file.fileno(), os.fstat(file.fileno()).st_size, prot=mmap.PROT_READ) as data,
    ):
        return directives_in(data, start)


def directives_in(data: bytes | mmap.mmap, start: int = 0) -> Directives:
    said: dict[bytes, dict[str, None]] = {b"note": {}, b"error": {}, b"substitute": {}, b"met": {}}
    step = None
    for found in _DIRECTIVE.finditer(data, start):
        if found.start() and data[found.start() - 1] != ord("\n"):
            continue
        if found[1] == b"step":
            step, start = decode(found[2]).strip(), found.end()
        elif len(said[found[1]]) < _MOST:
            said[found[1]][decode(found[2]).strip()] = None
    pairs = (text.partition(" => ") for text in said[b"substitute"])
    return Directives(
        step=step,
        start=start,
        error=next(iter(said[b"error"]), None),
        notes=tuple(said[b"note"]),
        substitutions=tuple((wanted, used) for wanted, _, used in pairs if used),
        needs_met=bool(said[b"met"]),
    )
