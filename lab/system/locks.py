"""Locks that hold between the nodes of a cluster, and end with the process that has them.

On Lustre, GPFS and NFS, `flock` may bind only the processes of one node, or be refused. So a holder also
makes a link beside the lock file, which only one node can do, and touches it while it lives. The link names
the holder's scope: the processes that its `flock` binds. They need not wait to learn that it has died.
"""

import errno
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import IO

from lab.system.digests import digest
from lab.system.file_systems import is_local

HEARTBEAT = 10.0
# NFS may show a file's time a minute late.
_LONGEST_SILENCE = 300.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_held: set[Path] = set()


def try_lock(file: IO[str] | IO[bytes]) -> bool:
    """A plain `flock`, which may keep out only this node's processes, or none."""
    return _flock(file) is not False


@contextmanager
def attempt(path: Path) -> Iterator[bool]:
    """Hold the lock `path` if no process on any node does, and yield whether it is held."""
    link = _link_of(path)
    with path.open("a") as file:
        scope = _scope(path, file)
        holder = f"{scope} {token_hex(8)}"
        if scope is None or not _take(path, holder, scope):
            yield False
            return
        _start_heartbeat()
        _held.add(link)
        try:
            yield True
        finally:
            _held.discard(link)
            with suppress(OSError):
                if os.readlink(link) == holder:
                    link.unlink()


def is_held(path: Path, longest_silence: float, now: float) -> bool:
    """Return whether a living process holds the lock. `now` is by the file system's clock."""
    try:
        with path.open("r+") as file:
            scope = _scope(path, file)
            return scope is None or not _has_died(_link_of(path), scope, now - longest_silence)
    except (FileNotFoundError, NotADirectoryError):
        return False


def clock(path: Path) -> float:
    """The time by the clock of the file server that has `path`, which is touched."""
    os.utime(path)
    return path.stat().st_mtime


def _link_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.holder")


def _flock(file: IO[str] | IO[bytes]) -> bool | None:
    """Try to lock `file`, and return whether that worked; None if the file system has no locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        return None
    return True


def _scope(path: Path, file: IO[str]) -> str | None:
    """Take the `flock`, and name the processes that it binds. None if one of them has it."""
    if (taken := _flock(file)) is None:
        return token_hex(8)
    if not taken:
        return None
    if is_local(path.parent):
        return "local"
    # Two mounts on one node may keep their locks apart too.
    return digest(Path("/proc/sys/kernel/random/boot_id").read_text(), os.fstat(file.fileno()).st_dev)


def _has_died(link: Path, scope: str, silent_since: float) -> bool:
    """Return whether the holder that made `link` is gone.

    It is if its `flock` was in `scope`, where the caller now has that, or if it has long been silent.
    """
    return os.readlink(link).partition(" ")[0] == scope or link.lstat().st_mtime < silent_since


def _take(path: Path, holder: str, scope: str) -> bool:
    link = _link_of(path)
    with suppress(FileNotFoundError):
        if os.path.lexists(link) and _has_died(link, scope, clock(path) - _LONGEST_SILENCE):
            link.unlink()
    try:
        link.symlink_to(holder)
    except FileExistsError:
        with suppress(FileNotFoundError):
            return os.readlink(link) == holder  # NFS repeats a request whose answer was lost.
        return False
    except OSError as error:
        # A disk that has no links, such as a memory stick, leaves it to `flock`.
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
    return True


@cache
def _start_heartbeat() -> None:
    def beat() -> None:
        while True:
            time.sleep(HEARTBEAT)
            for link in _held.copy():
                with suppress(OSError):
                    os.utime(link, follow_symlinks=False)

    threading.Thread(target=beat, daemon=True).start()
