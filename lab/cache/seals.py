"""Tell whether a cache entry is as it was made, and where it was made."""

import errno
import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from lab.system.files import walk

_VERSION = 2
"""Raise it when entries change their form. One of another version then has no seal, and is made again."""
SEAL = f".seal-{_VERSION}"
_INODE_ATTRIBUTE = "user.lab.inode"


def seal(entry: Path) -> None:
    (entry / SEAL).write_text(_fingerprint(entry))
    record_inode(entry)


def is_intact(entry: Path) -> bool:
    try:
        return (entry / SEAL).read_bytes() == _fingerprint(entry).encode()
    except OSError:
        return False


def record_inode(folder: Path) -> None:
    with suppress(OSError, AttributeError):
        os.setxattr(folder, _INODE_ATTRIBUTE, b"%d" % folder.stat().st_ino)


def was_copied(folder: Path) -> bool:
    """Return whether `folder` has been copied or unpacked since `record_inode`; False if that is unknown."""
    try:
        return os.getxattr(folder, _INODE_ATTRIBUTE) != b"%d" % folder.stat().st_ino
    except OSError as error:
        return error.errno == errno.ENODATA
    except AttributeError:
        return False


def _fingerprint(folder: Path) -> str:
    """Return a digest of the names, kinds, sizes and times of the files in `folder`, without reading any."""
    fingerprint = hashlib.sha256()
    prefix = len(str(folder)) + 1
    for entry in walk(folder):
        status, name = entry.stat(follow_symlinks=False), entry.path[prefix:]
        if name != SEAL:
            kind = stat.S_IFMT(status.st_mode) | status.st_mode & stat.S_IXUSR
            facts = (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else ()
            fingerprint.update(os.fsencode(f"{name}\0{kind}\0{facts}\0"))
    return fingerprint.hexdigest()
