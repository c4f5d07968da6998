"""Keep what a build's finished steps left, so that an interrupted build need not repeat them.

The step that was cut starts again from the state in which it began, and never from its half-written files.
"""

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.execute.log import Log
from lab.system import process
from lab.system.files import remove_tree, walk

_KIND = "unfinished"
_WORTH_KEEPING = 5.0
"""The least work, in seconds."""
_WORK_PER_BYTE, _WORK_PER_FILE = 20 / 300e6, 20 / 10e3
"""The seconds of work that make a copy cost about a twentieth of it."""
_WORTH_SHARING = 0.1


class SharedStart:
    """A build's state before it made any machine code, for its copy with probes to go on from."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._steps = cache, 0
        self._kept: Path | None = None

    def keep(self, steps: int, folders: Mapping[str, Path], seconds: float) -> None:
        """Keep the state after that many `steps`, which took `seconds`, if that is worth two copies."""
        with suppress(OSError, LabError):
            if seconds > _WORTH_SHARING and seconds > _least_work(folders) / 4:
                copy = self._cache.new_folder()
                for name, folder in folders.items():
                    _copy(folder, copy / name)
                self._kept, self._steps = copy, steps

    def take(self, folders: Mapping[str, Path], log: Log) -> int:
        """Fill the empty `folders`, once, and return how many steps that spares."""
        kept, self._kept = self._kept, None
        if kept is None:
            return 0
        for part in kept.iterdir():
            remove_tree(folders[part.name])
            part.rename(folders[part.name])
        log.note(f"This goes on from step {self._steps} of the build without probes.")
        return self._steps


class Checkpoint:
    """The state of one build's `folders` between two steps. The caller holds the build's lock."""

    def __init__(self, cache: Cache, key: str, folders: Mapping[str, Path]) -> None:
        self._cache, self._key, self._folders = cache.job_cache, key, folders
        self._since = time.monotonic()

    def restore(self, log: Log) -> int:
        """Fill the empty folders and `log` from an earlier run, and return how many steps it had finished."""
        if not (entry := self._cache.find(_KIND, self._key)):
            return 0
        for name, folder in self._folders.items():
            remove_tree(folder)
            _copy(entry / name, folder)
        with (entry / "log").open("rb") as earlier:
            shutil.copyfileobj(earlier, log)
        log.note("The steps above were run before the build was interrupted.")
        self._since = time.monotonic()
        return int((entry / "steps").read_text())

    def save(self, steps: int, log: Log) -> None:
        """Keep the state after that many `steps`, if the work since the last time is worth the copy."""
        # It is only a saving, so a full disk or an unreadable file must not end the build.
        with suppress(OSError, LabError):
            if (work := time.monotonic() - self._since) < _WORTH_KEEPING or work < _least_work(self._folders):
                return
            with self._cache.scratch() as copy:
                for name, folder in self._folders.items():
                    _copy(folder, copy / name)
                shutil.copyfile(log.path, copy / "log")
                (copy / "steps").write_text(str(steps))
                self._cache.store(_KIND, self._key, copy)
            self._since = time.monotonic()

    def discard(self) -> None:
        self._cache.discard(self._cache.root / _KIND / self._key)


def _least_work(folders: Mapping[str, Path]) -> float:
    entries = (entry for folder in folders.values() for entry in walk(folder))
    return sum(_WORK_PER_FILE + _WORK_PER_BYTE * e.stat(follow_symlinks=False).st_size for e in entries)


def _copy(folder: Path, to: Path) -> None:
    # Python's own copy drops hard links, and the devices and attributes by which overlayfs marks deletions.
    process.run(["cp", "-a", str(folder), str(to)])
