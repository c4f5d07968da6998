"""What the cache holds, and how it is made smaller."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.cache.store import Cache
from lab.system.files import walk

# Runs are the user's results, which can't be made again. Batches are results that wait to be collected.
_NOT_ENTRIES = ("scratch", "locks", "runs", "batches")


@dataclass(frozen=True)
class Entry:
    """A cache entry's path, size on disk, and time of last use."""

    path: Path
    size: int
    used: float

    @property
    def kind(self) -> str:
        return self.path.parent.name


def entries(cache: Cache, *, with_runs: bool = False) -> list[Entry]:
    """List the entries, most recently used first. A file that several share counts for the first."""
    kinds = [kind for kind in _folders(cache.root) if kind.name not in _NOT_ENTRIES]
    used = {}
    for path in (path for kind in kinds for path in _folders(kind)):
        with suppress(FileNotFoundError):
            used[path] = path.stat().st_mtime
    paths = sorted(used, key=lambda path: -used[path])
    paths += _folders(cache.root / "runs") if with_runs else []
    seen: set[int] = set()
    return [Entry(path, _size(path, seen), used.get(path, 0)) for path in paths]


def prune(cache: Cache, *, older_than: float | None, max_size: int | None) -> list[Entry]:
    """Remove the least recently used entries, but none that a run is using. Returns those removed."""
    held = entries(cache)
    total, removed = sum(entry.size for entry in held), []
    for entry in reversed(held):
        too_old = older_than is not None and time.time() - entry.used > older_than
        if (too_old or (max_size is not None and total > max_size)) and cache.remove_if_unused(entry.path):
            total -= entry.size
            removed.append(entry)
    return removed


def _folders(parent: Path) -> Iterator[Path]:
    if parent.is_dir():
        yield from (Path(entry.path) for entry in os.scandir(parent) if entry.is_dir(follow_symlinks=False))


def _size(folder: Path, seen: set[int]) -> int:
    total = 0
    with suppress(OSError):  # Another run may be changing it.
        for item in walk(folder):
            status = item.stat(follow_symlinks=False)
            if status.st_nlink == 1 or status.st_ino not in seen:
                total += status.st_blocks * 512
            if status.st_nlink > 1:
                seen.add(status.st_ino)
    return total
