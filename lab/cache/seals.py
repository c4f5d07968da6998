"""Tell whether a cache entry is as it was made, and where it was made."""

import errno
import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from lab.cache.trees import walk

SEAL = ".seal"

_PLACE = "user.lab.inode"


def seal(entry: Path) -> None:
    (entry / SEAL).write_text(_fingerprint(entry))
    note_place(entry)


def is_intact(entry: Path) -> bool:
    try:
        return (entry / SEAL).read_bytes() == _fingerprint(entry).encode()
    except OSError:
        return False


def note_place(folder: Path) -> None:
    with suppress(OSError, AttributeError):
        os.setxattr(folder, _PLACE, b"%d" % folder.stat().st_ino)


def was_copied(folder: Path) -> bool:
    """Whether it has been copied or unpacked since `note_place`. False where that can't be told."""
    try:
        return os.getxattr(folder, _PLACE) != b"%d" % folder.stat().st_ino
    except OSError as error:
        return error.errno == errno.ENODATA
    except AttributeError:
        return False


def _fingerprint(folder: Path) -> str:
    """Changes when a file is lost, added, cut or rewritten, without reading any."""
    total = hashlib.sha256()
    prefix = len(str(folder)) + 1
    for entry in walk(folder):
        status, name = entry.stat(follow_symlinks=False), entry.path[prefix:]
        if name != SEAL:
            facts = (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else ()
            total.update(os.fsencode(f"{name}\0{facts}\0"))
    return total.hexdigest()
