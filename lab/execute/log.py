"""A build's or a check's log, and its name in the run's folder."""

import re
import threading
from pathlib import Path

from lab.logs.log_blocks import LAB_PREFIX
from lab.results.key import RecordKey
from lab.system.digests import digest
from lab.system.files import remove_tree


def file_name(id: RecordKey, suffix: str = "") -> str:
    """Return a log's path, `NAME/CELL`. No two cells share one, even on a case-insensitive disk."""
    cell = str(id).removeprefix(f"{id.name} ")
    safe = re.sub(r"[^\w.+=-]+", "-", cell, flags=re.ASCII)[:120]
    return f"{id.name}/{safe}-{digest(id)[: 4 + 4 * bool(id.axes)]}{suffix}"


def discard(folder: Path, name: str, *, log: bool) -> None:
    """Remove from a run's `folder` the `$OUT` of the check's run `name`, and perhaps its log."""
    if log:
        (folder / f"logs/{name}.log").unlink(missing_ok=True)
    for ending in ("", ".lab"):
        remove_tree(folder / f"out/{name}{ending}")


class Log:
    """The log of one build or check. Several commands may write to it at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb")
        self._lock = threading.Lock()
        self._in_a_line = False
        self.size = 0

    def write(self, chunk: bytes) -> None:
        with self._lock:
            self.size += self._file.write(chunk)
            self._file.flush()
            self._in_a_line = not chunk.endswith(b"\n")

    def note(self, text: str) -> None:
        """Write a line of the lab's own, marked so that it is not taken for the software's error."""
        lines = (LAB_PREFIX.encode() + line for line in text.encode(errors="replace").splitlines())
        self.write(b"\n" * self._in_a_line + b"\n".join(lines) + b"\n")

    def close(self) -> None:
        self._file.close()
