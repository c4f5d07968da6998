"""Walk, copy and remove file trees."""

import os
import shutil
import stat
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from lab.errors import Interrupted, LabError

# A network file system spends its time on round trips, which overlap.
_COPIES_AT_ONCE = 8


def walk(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Everything below `folder`, parents first, in a fixed order. Links are not followed."""
    pending = [str(folder)]
    while pending:
        with os.scandir(pending.pop()) as listing:
            entries = sorted(listing, key=attrgetter("name"))
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)


def files_in(folder: Path) -> dict[str, os.DirEntry[str]]:
    """Return every file and link below `folder`, by its path there."""
    start = len(str(folder)) + 1
    return {entry.path[start:]: entry for entry in walk(folder) if not entry.is_dir(follow_symlinks=False)}


def newest_time(folders: Iterable[Path]) -> int:
    """Return the latest modification time of a file below the `folders`, in nanoseconds."""
    files = (entry for folder in folders for entry in walk(folder) if not entry.is_dir(follow_symlinks=False))
    return max((entry.stat(follow_symlinks=False).st_mtime_ns for entry in files), default=0)


def make_accessible(folder: Path) -> None:
    """Undo a `chmod 000` by scenario code, or by overlayfs on its work folder, and drop set-id bits."""
    folder.chmod(0o755)
    for entry in walk(folder):
        mode = entry.stat(follow_symlinks=False).st_mode
        needed = 0o700 if stat.S_ISDIR(mode) else 0o400 if stat.S_ISREG(mode) else 0
        # A set-user-id program left in the user's folders would be anyone's way into the account.
        if needed and (mode & needed != needed or (stat.S_ISREG(mode) and mode & 0o6000)):
            os.chmod(entry.path, mode & 0o1777 | needed)


def same_bytes(one: str | Path, other: str | Path) -> bool:
    # filecmp would go by what it remembers of sizes and times, and the lab gives all sources one time.
    with open(one, "rb", buffering=0) as first, open(other, "rb", buffering=0) as second:
        while (block := first.read(1 << 16)) == second.read(1 << 16):
            if not block:
                return True
    return False


def remove_tree(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass
    except (OSError, RecursionError):
        with suppress(OSError, RecursionError):
            make_accessible(folder)
            shutil.rmtree(folder, ignore_errors=True)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)


def remove_with_empty_parents(folder: Path, name: str) -> None:
    (folder / name).unlink()
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def link(source: str, destination: str | Path) -> None:
    """Hard-link a file, or else copy it. Use it only for a folder that nothing will write to."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def link_or_copy(source: Path, destination: Path) -> None:
    partial = destination.with_name(f".{destination.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        os.link(source, partial)
    except OSError:
        shutil.copyfile(source, partial)
    partial.replace(destination)
    partial.unlink(missing_ok=True)  # Renaming a file onto another link to itself leaves both.


def copy_tree(source: Path, destination: Path, stop: threading.Event) -> None:
    """Fill the empty `destination`. Modes and times are kept; devices and attributes are not."""
    files, folders = [], []
    for entry in walk(source):
        status, copy = entry.stat(follow_symlinks=False), f"{destination}{entry.path[len(str(source)) :]}"
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(copy)
            os.chmod(copy, status.st_mode & 0o1777)
            folders.append((copy, status.st_mtime_ns))
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(entry.path), copy)
        elif stat.S_ISREG(status.st_mode):
            files.append((entry.path, copy, status))
        elif stat.S_ISFIFO(status.st_mode):
            os.mkfifo(copy, status.st_mode & 0o777)

    def copy_share(first: int) -> None:
        for original, copy, status in files[first::_COPIES_AT_ONCE]:
            if stop.is_set():
                raise Interrupted
            _copy_file(original, copy, status)

    with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        list(pool.map(copy_share, range(_COPIES_AT_ONCE)))
    for copy, time in folders:
        os.utime(copy, ns=(time, time))


def _copy_file(original: str, copy: str, status: os.stat_result) -> None:
    # A Windows share takes names that differ in case for one, and may ignore modes. Neither may go unseen.
    with open(original, "rb") as reader, open(copy, "xb") as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)
    os.utime(copy, ns=(status.st_mtime_ns, status.st_mtime_ns))
    os.chmod(copy, status.st_mode & 0o777)
    if status.st_mode & stat.S_IXUSR and not os.stat(copy).st_mode & stat.S_IXUSR:
        raise LabError(
            f"the file system does not let {copy} be executable", hint="Point LAB_CACHE at another one."
        )
