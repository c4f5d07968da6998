"""The cache's entries, scratch space and leases.

An entry is made in scratch space and renamed into place, so a half-made one is never seen. Each process
has a scratch folder with a locked lease in it, which lists the entries in use and dies with the process.
Where overlayfs can't use the cache's file system, jobs work on a local disk, with copies of the entries.
"""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from lab.cache.kinds import PURPOSES
from lab.cache.seals import SEAL, is_intact, record_inode, seal, was_copied
from lab.errors import Interrupted, LabError
from lab.system import locks, whiteouts
from lab.system.digests import digest
from lab.system.file_systems import flush, local_scratch, suits_overlay
from lab.system.files import copy_tree, make_accessible, remove_tree

_SCRATCH_PREFIX = "lab-"
_COPIES, _COPIES_KEPT_FOR = "copies", 7 * 24 * 3600.0
_NEVER_MOUNTED = [
    "inputs",
    "indexes",
    "derived",
    "times",
    "installs",
    "tags",
    "portable",
    "checkouts",
    "bundles",
]
# A job on another node may be suspended for hours, and waiting costs only room.
_LEASE_TIMEOUT = 24 * 3600.0


class Cache:
    """One process's use of the cache at `root`. With `alone`, it opens no `job_cache` of its own."""

    def __init__(self, root: Path, stop: threading.Event | None = None, *, alone: bool = False) -> None:
        self.root = root
        self.stop = stop or threading.Event()
        """Set to interrupt everything that waits or runs on behalf of this process."""
        self._found: dict[Path, Path | None] = {}
        """What was last found for each entry's path: itself, a local copy, or nothing."""
        self._claimed: set[Path] = set()
        with ExitStack() as stack:
            try:
                for name in ("scratch", "locks"):
                    (root / name).mkdir(parents=True, exist_ok=True)
                with self.locked("leases"):
                    self._scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=root / "scratch"))
                    # After the lease is closed: NFS can't remove a folder with an open file in it.
                    stack.callback(remove_tree, self._scratch)
                    stack.enter_context(locks.attempt(self._scratch / "lease"))
                    dead = [folder for folder, lease in self.leases().items() if lease is None]
            except OSError as error:
                raise LabError(
                    f"can't use the cache at {root}: {error.strerror}",
                    hint="Make it writable with room to spare, or point LAB_CACHE at another folder.",
                ) from None
            for folder in dead:
                remove_tree(folder)
            local = None if alone else local_scratch(root)
            self.job_cache: Cache = (
                stack.enter_context(Cache(local, self.stop, alone=True)) if local else self
            )
            """The cache that jobs write in: this one, or one on a local disk if they can't use this."""
            self._until_closed = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._until_closed.close()

    def leases(self) -> dict[Path, list[str] | None]:
        """Map each process's scratch folder to the entries that it uses, or to None if it has died."""
        found: dict[Path, list[str] | None] = {}
        now = locks.clock(self._scratch)
        for folder in (self.root / "scratch").glob(_SCRATCH_PREFIX + "?" * 8):
            try:
                lives = locks.is_held(folder / "lease", _LEASE_TIMEOUT, now)
                found[folder] = (folder / "lease").read_text().splitlines() if lives else None
            except OSError:  # Another user's, or a file server's error, which says nothing of the process.
                found[folder] = []
        return found

    @contextmanager
    def locked(self, name: str, waiting: Callable[[], None] | None = None) -> Iterator[None]:
        pause = 0.01
        while True:
            with locks.attempt(self.root / "locks" / name) as held:
                if held:
                    yield
                    return
            if waiting:
                waiting()
                waiting = None
            if self.stop.wait(pause := min(pause * 1.2, 0.25)):
                raise Interrupted

    def new_folder(self, *, shared: bool = False) -> Path:
        """Make a scratch folder that lasts until the cache is closed; if `shared`, on the entries' disk."""
        folder = Path(tempfile.mkdtemp(dir=(self if shared else self.job_cache)._scratch))
        folder.chmod(0o755)
        return folder

    @contextmanager
    def scratch(self, *, shared: bool = False) -> Iterator[Path]:
        folder = self.new_folder(shared=shared)
        try:
            yield folder
        finally:
            remove_tree(folder)

    def claim(self, kind: str, key: str, about: str = "") -> Path:
        """Return the entry's path, and protect it from pruning while this process lives.

        `about` says what it is for, to `lab cache`.
        """
        assert kind in PURPOSES, kind
        path = self.root / kind / key
        path.parent.mkdir(exist_ok=True)
        if about and not path.exists():
            with suppress(OSError):
                label_of(path).parent.mkdir(exist_ok=True)
                label_of(path).write_text(about, errors="replace")
        if path not in self._claimed:
            # Other nodes see what is written only once the file is closed.
            with self.locked("leases"), (self._scratch / "lease").open("a") as lease:
                lease.write(f"{kind}/{key}\n")
            self._claimed.add(path)
        with suppress(FileNotFoundError):
            os.utime(path)  # Prunes go by last use.
        return path

    def working_folder(self, kind: str, key: str, about: str = "") -> Path:
        """Return a claimed folder that jobs go on changing. The caller holds its lock.

        It is emptied if it has been copied, since a copy may have lost its files' times and whiteouts.
        """
        path = self.claim(kind, key, about)
        if was_copied(path):
            self.discard(path)
        path.mkdir(exist_ok=True)
        record_inode(path)
        return path

    def find(self, kind: str, key: str, *, verify: bool = True) -> Path | None:
        """Return a finished entry, where jobs can use it. A damaged one is dropped, to be made again."""
        if found := self._found.get(self.root / kind / key):
            return found
        path = self.claim(kind, key)
        if path.exists() and not (found := self._checked(path, verify=verify)):
            self.discard(path)
        self._found[path] = found
        return found

    def store(
        self,
        kind: str,
        key: str,
        made: Path,
        *,
        durable: bool = False,
        trim: Callable[[Path], None] | None = None,
        about: str = "",
    ) -> Path:
        """Move a finished scratch folder into place, and return where jobs can use it.

        `trim` may make it smaller, once it is on the entries' disk.
        """
        make_accessible(made)
        whiteouts.record(made)
        stored = made
        if not made.is_relative_to(self._scratch):
            copy_tree(made, stored := self.new_folder(shared=True), self.stop)
        whiteouts.restore(stored)
        if trim:
            trim(stored)
        seal(stored)
        if durable:
            flush(stored)
        path = self.claim(kind, key, about)
        # If this process was so long suspended that another node took its lock, that node's entry is in use.
        was_missing = path in self._found and not self._found[path]
        if not (was_missing and (found := self.find(kind, key))):
            self.discard(path)
            stored.rename(path)
            original = None if stored == made else made
            found = self._local_copy(path, original) if self._needs_local_copy(path) else path
            self._found[path] = found
        for left in (made, stored):
            remove_tree(left)
        return found

    def entry(
        self, kind: str, key: str, make: Callable[[Path], None], *, verify: bool = True, about: str = ""
    ) -> Path:
        """Return the entry. If it is missing, one process calls `make` with a folder to fill.

        An entry too large to `verify` at each use is flushed to disk before it counts instead.
        """
        if found := self._found.get(self.root / kind / key):
            return found
        with self.locked(f"{kind}-{key}"):
            if found := self.find(kind, key, verify=verify):
                return found
            with self.scratch() as folder:
                make(folder)
                return self.store(kind, key, folder, durable=not verify, about=about)

    def seal_of(self, folder: Path) -> str | None:
        """Return an id of the entry that holds `folder`, which changes if it is made again. Else None."""
        if self._is_local_copy(folder):
            return self.job_cache.seal_of(folder)
        if not folder.is_relative_to(self.root) or folder.is_relative_to(self.root / "scratch"):
            return None
        try:
            file = self.root.joinpath(*folder.relative_to(self.root).parts[:2], SEAL)
            return f"{file.read_text()} {file.stat().st_mtime_ns}"
        except OSError:
            return None

    def invalidate(self, entry: Path) -> None:
        """Have the next run make a damaged entry again, while this run's jobs go on using it."""
        (entry / SEAL).unlink(missing_ok=True)

    def discard(self, path: Path) -> None:
        self._found.pop(path, None)
        if self._is_local_copy(path):
            self.invalidate(path)
        elif path.exists():
            with self.scratch(shared=True) as trash, suppress(FileNotFoundError):
                path.rename(trash / "old")

    def remove_if_unused(self, entry: Path) -> bool:
        """Remove the entry unless a living process has claimed it, and return whether it is gone."""
        # A run claims an entry under the same lock, before it looks whether the entry is there.
        with self.scratch(shared=True) as trash, self.locked("leases"):
            if any(f"{entry.parent.name}/{entry.name}" in (lease or ()) for lease in self.leases().values()):
                return False
            with suppress(FileNotFoundError):
                entry.rename(trash / "old")
        label_of(entry).unlink(missing_ok=True)
        return True

    def _expire_copies(self) -> None:
        """Remove old local copies, since nobody logs in to a cluster's nodes to prune them."""
        for copy in (self.root / _COPIES).iterdir():
            with suppress(FileNotFoundError):
                if time.time() - copy.stat().st_mtime > _COPIES_KEPT_FOR:
                    self.remove_if_unused(copy)

    def _is_local_copy(self, path: Path) -> bool:
        return self.job_cache is not self and path.is_relative_to(self.job_cache.root)

    def _needs_local_copy(self, entry: Path) -> bool:
        is_mounted = entry.parent.name not in _NEVER_MOUNTED
        return is_mounted and self.job_cache is not self and not suits_overlay(entry)

    def _checked(self, entry: Path, *, verify: bool) -> Path | None:
        """Return the entry or its local copy, with its whiteouts restored. None if it is damaged."""
        if not (entry / SEAL).exists():
            return None
        if self._needs_local_copy(entry):
            at_hand = self.job_cache.find(_COPIES, _copy_key(entry))
            return self._local_copy(entry) if at_hand or is_intact(entry) else None
        try:
            whiteouts.restore(entry)
        except (OSError, ValueError):
            return None
        if verify or was_copied(entry):
            if not is_intact(entry):
                return None
            record_inode(entry)
        return entry

    def _local_copy(self, entry: Path, original: Path | None = None) -> Path:
        """Return a local copy of `entry`, by moving `original`, the folder it was made from, if given."""
        name = entry.relative_to(self.root)  # Layers' keys and hosts go by an entry's kind and key.

        def make(folder: Path) -> None:
            self.job_cache._expire_copies()
            (copy := folder / name).mkdir(parents=True)
            if original:
                original.rename(copy)
            else:
                copy_tree(entry, copy, self.stop)
            if (copy / whiteouts.LIST).exists():
                whiteouts.restore(copy)
            seal(copy)

        # Always verified, since the cleaners of /tmp remove old files one by one.
        return self.job_cache.entry(_COPIES, _copy_key(entry), make) / name


def label_of(entry: Path) -> Path:
    return entry.parents[1] / "labels" / f"{entry.parent.name}-{entry.name}"


def _copy_key(entry: Path) -> str:
    return digest(str(entry), (entry / SEAL).read_bytes())
