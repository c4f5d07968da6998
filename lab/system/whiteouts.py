"""Overlayfs's marks: a whiteout hides a file of the layers below, and an opaque folder hides a folder's.

They are a device and an extended attribute, which archives and shared file systems drop or refuse. So each
entry lists its marks in a plain file, from which they are made again. Where overlayfs's own form can't be
held, they are the empty files that OCI layers use.
"""

import json
import os
import stat
from pathlib import Path

from lab.system.file_systems import suits_overlay
from lab.system.files import walk

DELETED, OPAQUE_FILE = ".wh.", ".wh..wh..opq"
LIST = ".whiteouts"

_OPAQUE = "user.overlay.opaque"


def is_opaque(folder: str) -> bool:
    return _has_attribute(folder) or os.path.lexists(f"{folder}/{OPAQUE_FILE}")


def deleted_name(found: os.DirEntry[str]) -> str | None:
    """The name whose deletion this entry marks, if it is such a mark."""
    status = found.stat(follow_symlinks=False)
    if stat.S_ISCHR(status.st_mode) and not status.st_rdev:
        return found.name
    name = found.name.removeprefix(DELETED)
    is_mark = name != found.name and stat.S_ISREG(status.st_mode) and not status.st_size
    return name if is_mark and found.name != OPAQUE_FILE and name not in ("", ".", "..") else None


def mark_deleted(path: Path) -> None:
    try:
        os.mknod(path, stat.S_IFCHR, 0)
    except OSError:
        path.with_name(DELETED + path.name).open("x").close()


def mark_opaque(folder: Path) -> None:
    try:
        os.setxattr(folder, _OPAQUE, b"y")
    except (OSError, AttributeError):
        (folder / OPAQUE_FILE).open("x").close()


def record(entry: Path) -> None:
    """List the marks in `entry`."""
    deleted, opaque, native = [], [], suits_overlay(entry)
    for found in walk(entry):
        name = found.path[len(str(entry)) + 1 :]
        # Where overlayfs wrote the marks, a file that is named like OCI's is only a file.
        if found.is_dir(follow_symlinks=False):
            if _has_attribute(found.path) if native else is_opaque(found.path):
                opaque.append(name)
        elif (gone := deleted_name(found)) and (gone == found.name or not native):
            deleted.append(name.removesuffix(found.name) + gone)
    (entry / LIST).write_text(json.dumps({"deleted": deleted, "opaque": opaque}))


def restore(entry: Path) -> None:
    """Give `entry` each mark that it lists, in the form that its file system can hold.

    Raises OSError or ValueError if the list, or a folder that it names, is damaged.
    """
    listed, native, entry = json.loads((entry / LIST).read_bytes()), suits_overlay(entry), entry.resolve()
    for name in listed["deleted"]:
        path = _folder(entry, os.path.dirname(name)) / os.path.basename(name)
        _keep_file(path.with_name(DELETED + path.name), wanted=not native and not os.path.lexists(path))
        if native and not os.path.lexists(path):
            os.mknod(path, stat.S_IFCHR, 0)
    for name in listed["opaque"]:
        folder = _folder(entry, name)
        _keep_file(folder / OPAQUE_FILE, wanted=not native)
        if native and not _has_attribute(str(folder)):
            os.setxattr(folder, _OPAQUE, b"y")


def _has_attribute(folder: str) -> bool:
    try:
        return os.getxattr(folder, _OPAQUE) == b"y"
    except (OSError, AttributeError):
        return False


def _folder(entry: Path, name: str) -> Path:
    if not (folder := (entry / name).resolve(strict=True)).is_relative_to(entry):
        raise ValueError(f"{name} leads out of {entry}")
    return folder


def _keep_file(path: Path, *, wanted: bool) -> None:
    if os.path.lexists(path) != wanted:
        path.touch() if wanted else path.unlink()
