"""What overlayfs does, by copying: merge layers into one folder, and turn its later state into a layer."""

import os
import shutil
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from lab.system.files import make_accessible, remove
from lab.system.whiteouts import OPAQUE_FILE, deleted_name, is_opaque, mark_deleted

Copy = Callable[[str, Path], object]
Snapshot = dict[str, "Snapshot | tuple[int, ...]"]
"""A folder's entries by name. Its own mode is under the empty name."""


def flatten(layers: Sequence[Path], folder: Path, copy: Copy = shutil.copy2) -> None:
    """Apply `layers`, given topmost first, to `folder`."""
    for layer in reversed(layers):
        _apply(layer, folder, copy)


def _apply(layer: Path, folder: Path, copy: Copy) -> None:
    there = set(os.listdir(folder))
    for found in list(os.scandir(layer)):
        path = folder / found.name
        if name := deleted_name(found):
            remove(folder / name)
        elif found.is_dir(follow_symlinks=False):
            if found.name in there and (is_opaque(found.path) or path.is_symlink() or not path.is_dir()):
                remove(path)
            path.mkdir(exist_ok=True)
            _apply(Path(found.path), path, copy)
            status = found.stat()
            path.chmod(stat.S_IMODE(status.st_mode) | 0o700)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        elif found.name != OPAQUE_FILE:
            if found.name in there:
                remove(path)
            if found.is_symlink():
                shutil.copy2(found.path, path, follow_symlinks=False)
            elif found.is_file():
                copy(found.path, path)


def _state(path: os.DirEntry[str]) -> tuple[int, ...]:
    status = path.stat(follow_symlinks=False)
    return (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def snapshot(folder: Path) -> Snapshot:
    entries: Snapshot = {"": (folder.stat().st_mode,)}
    for found in list(os.scandir(folder)):
        is_folder = found.is_dir(follow_symlinks=False)
        entries[found.name] = snapshot(Path(found.path)) if is_folder else _state(found)
    return entries


def move_changes(folder: Path, before: Snapshot, layer: Path) -> None:
    """Replace the contents of `layer` with what has changed in `folder` since `before`."""
    make_accessible(folder)
    make_accessible(layer)
    for old in list(layer.iterdir()):
        remove(old)
    _move_changes(folder, before, layer)


def _move_changes(folder: Path, before: Snapshot, layer: Path) -> None:
    entries = {found.name: found for found in os.scandir(folder)}
    for name in before.keys() - entries.keys() - {""}:
        mark_deleted(layer / name)
    for name, found in entries.items():
        old, path = before.get(name), layer / name
        if found.is_dir(follow_symlinks=False):
            path.mkdir()
            _move_changes(Path(found.path), old if isinstance(old, dict) else {}, path)
            if isinstance(old, dict) and old[""] == (found.stat().st_mode,) and not os.listdir(path):
                path.rmdir()
            else:
                path.chmod(stat.S_IMODE(found.stat().st_mode))
        elif old == _state(found):
            continue
        elif found.is_symlink() or found.is_file():
            shutil.move(found.path, path)
        elif old is not None:  # A pipe or a socket is not kept, and neither is what it replaced.
            mark_deleted(path)
