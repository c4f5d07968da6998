"""Tell whether a cache entry is as it was made, and where it was made."""

import errno
import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from lab.system.files import walk

SEAL = ".seal"

# Apart from the seal, so that earlier releases can share the cache. Their entries lack it.
_MODES = ".modes"
_INODE_ATTRIBUTE = "user.lab.inode"


def seal(entry: Path) -> None:
    (entry / _MODES).write_bytes(_fingerprints(entry)[1])
    (entry / SEAL).write_bytes(_fingerprints(entry)[0])
    record_inode(entry)


def is_intact(entry: Path) -> bool:
    try:
        contents, modes = _fingerprints(entry)
        has_its_modes = not (entry / _MODES).exists() or (entry / _MODES).read_bytes() == modes
        return has_its_modes and (entry / SEAL).read_bytes() == contents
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


def _fingerprints(folder: Path) -> tuple[bytes, bytes]:
    """Return two digests of `folder`, made without reading any file.

    The first changes when a file is lost, added, cut or rewritten, and the second when one stops being a
    program, a folder or a link.
    """
    contents, modes = hashlib.sha256(), hashlib.sha256()
    prefix = len(str(folder)) + 1
    for entry in walk(folder):
        status, name = entry.stat(follow_symlinks=False), entry.path[prefix:]
        if name != SEAL:
            facts = (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else ()
            contents.update(os.fsencode(f"{name}\0{facts}\0"))
        if name not in (SEAL, _MODES):
            modes.update(b"%o " % (stat.S_IFMT(status.st_mode) | status.st_mode & stat.S_IXUSR))
    return contents.hexdigest().encode(), modes.hexdigest().encode()
