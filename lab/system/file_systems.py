"""What the file system under a folder can do, and where to work when it can't do enough."""

import ctypes
import errno
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from lab.errors import LabError

_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "bcachefs", "zfs", "tmpfs")
_ROOM_TO_WORK = 8 << 30
_kinds: dict[int, str] = {}


def file_system(folder: Path) -> str:
    """Return the type of the file system under `folder`, or nothing where there is no /proc."""
    device = folder.stat().st_dev
    if device not in _kinds:
        kind, longest, folder = "", -1, folder.resolve()
        with suppress(OSError):
            for line in Path("/proc/self/mounts").read_bytes().splitlines():
                _, escaped, name, *_ = line.split(b" ")
                place = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped))
                if folder.is_relative_to(place) and len(place) >= longest:
                    kind, longest = name.decode(), len(place)
        _kinds[device] = kind
    return _kinds[device]


def is_local(folder: Path) -> bool:
    """Whether one kernel keeps all the locks on the files in `folder`."""
    return file_system(folder) in (*_LOCAL, "overlay", "")


def suits_overlay(folder: Path) -> bool:
    """Whether overlayfs can use `folder` for layers and changes, with programs that run.

    This goes by a list, and not by a trial: an overlay on GPFS mounts, and can then crash the kernel.
    """
    if file_system(folder) not in _LOCAL or os.statvfs(folder).f_flag & os.ST_NOEXEC:
        return False
    try:
        os.getxattr(folder, "user.lab")
    except OSError as error:
        return error.errno == errno.ENODATA  # Before Linux 6.6, tmpfs holds no attributes of a user's.
    return True


def local_scratch(cache: Path) -> Path | None:
    """The user's own folder on a local disk, if LAB_SCRATCH names one or jobs can't work in `cache`."""
    if named := os.environ.get("LAB_SCRATCH"):
        return _own_folder(Path(named))
    if sys.platform != "linux" or suits_overlay(cache):
        return None
    usual = map(Path, filter(None, (os.environ.get("TMPDIR"), "/var/tmp", "/tmp")))
    usable = [folder for folder in usual if os.access(folder, os.W_OK | os.X_OK) and suits_overlay(folder)]
    if not usable:
        return None
    return _own_folder(max(usable, key=lambda folder: min(shutil.disk_usage(folder).free, _ROOM_TO_WORK)))


def _own_folder(parent: Path) -> Path:
    folder = parent.absolute() / f"lab-{os.getuid()}"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise LabError(f"can't use the scratch folder {folder}: {error.strerror}") from None
    if folder.lstat().st_uid != os.getuid():
        raise LabError(f"{folder} belongs to another user", hint="Point LAB_SCRATCH at another folder.")
    return folder


def flush(folder: Path) -> None:
    """Write `folder` to the disk, so that a power cut can't leave a sealed entry of empty files."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        getattr(ctypes.CDLL(None), "syncfs", os.fsync)(descriptor)
    finally:
        os.close(descriptor)


def explain(error: OSError | LabError) -> LabError:
    """Return `error` as a LabError, with a hint for a full or read-only disk."""
    if isinstance(error, LabError):
        return error
    where = f" at {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return LabError(
            f"the disk is full{where}", hint="Free some space: `lab cache --max-size 5G` prunes the cache."
        )
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        hint = "Make it writable, or point LAB_CACHE or --out at another folder."
        return LabError(f"{error.strerror.lower() if error.strerror else error}{where}", hint=hint)
    return LabError(f"{error.strerror or error}{where}")
