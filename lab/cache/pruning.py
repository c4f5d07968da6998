"""What the cache holds, and how it is made smaller."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lab.cache.kinds import PURPOSES, is_key
from lab.cache.store import Cache, label_of
from lab.errors import Interrupted
from lab.system.files import walk

# These are the user's results, which can't be made again.
_STORED = ("runs", "bisections")
_MEASURED = "measured"
_LOW_WATER, _LEAST_GROWTH = 0.8, 0.02


@dataclass(frozen=True)
class Entry:
    """A cache entry's path, size on disk, and time of last use."""

    path: Path
    size: int
    used: float

    @property
    def kind(self) -> str:
        return self.path.parent.name

    @property
    def about(self) -> str:
        with suppress(OSError):
            return label_of(self.path).read_text(errors="replace")
        return PURPOSES.get(self.kind, self.path.name)


def keep_within_limit(cache: Cache, limit: int, say: Callable[[str], None]) -> None:
    """Prune the cache if it has outgrown its limit. It is measured only when its disk suggests that."""
    note = cache.root / _MEASURED
    with suppress(OSError, Interrupted):
        used = shutil.disk_usage(cache.root).used
        with suppress(OSError, ValueError):
            size, used_then, limit_then = map(int, note.read_text().split())
            has_room = used - used_then <= max(limit - size, _LEAST_GROWTH * limit) and limit == limit_then
            if has_room and time.time() - note.stat().st_mtime < 24 * 3600:
                return
        held = entries(cache)
        if (size := sum(entry.size for entry in held)) > limit:
            freed = sum(entry.size for entry in _remove(cache, held, None, int(_LOW_WATER * limit)))
            size -= freed
            if freed:
                say(f"...     pruned {in_units(freed)} of the cache; LAB_CACHE_SIZE is {in_units(limit)}")
        note.write_text(f"{size} {shutil.disk_usage(cache.root).used} {limit}")


def in_units(count: int) -> str:
    return f"{count / (1 << 30):.1f} GiB" if count >= 1 << 30 else f"{count / (1 << 20):.1f} MiB"


def entries(cache: Cache, *, with_runs: bool = False) -> list[Entry]:
    """List the entries, most recently used first. A file that several share counts for the first."""
    # A kind that is a link may belong to another cache, whose runs hold no lease here.
    kinds = [kind for kind in _folders(cache.root) if kind.name in PURPOSES]
    used = {}
    for path in (path for kind in kinds for path in _folders(kind) if is_key(path.name)):
        with suppress(FileNotFoundError):
            used[path] = path.stat().st_mtime
    paths = sorted(used, key=lambda path: -used[path])
    paths += (path for kind in _STORED for path in _folders(cache.root / kind) if with_runs)
    seen: set[int] = set()
    return [Entry(path, _size(path, seen), used.get(path, 0)) for path in paths]


def prune(cache: Cache, *, older_than: float | None, max_size: int | None) -> list[Entry]:
    """Remove the least recently used entries, but none that a run is using. Returns those removed."""
    return _remove(cache, entries(cache), older_than, max_size)


def _remove(cache: Cache, held: list[Entry], older_than: float | None, max_size: int | None) -> list[Entry]:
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
