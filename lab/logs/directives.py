"""Lines by which a build step tells the lab what it is doing, such as `[lab] ::step configure`."""

import mmap
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from lab.logs.log_blocks import LAB_PREFIX, decode

_DIRECTIVE = re.compile(
    rb"%s::(step|note|error|substitute|met|fact) (.{1,2000})" % re.escape(LAB_PREFIX.encode())
)
_MOST = 500


@dataclass(frozen=True)
class Directives:
    """What a build's log says by its directives."""

    step: str | None = None
    """The last step that began."""
    start: int = 0
    """The byte of the log at which that step's output starts."""
    facts: tuple[tuple[str, str], ...] = ()
    """The kind and the text of each fact that a step reported."""
    notes: tuple[str, ...] = ()
    substitutions: tuple[tuple[str, str], ...] = ()
    """What was wanted, and what was used for it."""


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
    said: dict[bytes, dict[str, None]] = defaultdict(dict)
    step = None
    for found in _DIRECTIVE.finditer(data, start):
        if found.start() and data[found.start() - 1] != ord("\n"):
            continue
        if found[1] == b"step":
            step, start = decode(found[2]).strip(), found.end()
        elif len(said[found[1]]) < _MOST:
            said[found[1]][decode(found[2]).strip()] = None
    pairs = (text.partition(" => ") for text in said[b"substitute"])
    facts = [("step-said", text) for text in said[b"error"]][:1]
    facts += [("dependencies-met", text) for text in said[b"met"]]
    facts += [(kind, text) for kind, _, text in (line.partition(" ") for line in said[b"fact"])]
    return Directives(
        step=step,
        start=start,
        facts=tuple(facts),
        notes=tuple(said[b"note"]),
        substitutions=tuple((wanted, used) for wanted, _, used in pairs if used),
    )
