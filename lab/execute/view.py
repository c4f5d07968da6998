"""A job's writable view of a build, and the lab's own way to read it."""

import os
import re
import stat
from collections.abc import Container, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from lab.runtimes.job import Mount
from lab.system.digests import file_digest
from lab.system.file_systems import suits_overlay
from lab.system.files import make_accessible, walk
from lab.system.whiteouts import DELETED, is_opaque

_MOST_LINKS = 40
_RUNNERS_FILES = re.compile(
    r"^/(dev|proc|lab)/|^/tmp/(\.lab-|cc\w{6}\b)|/(Testing/Temporary|meson-logs|meson-private)/"
    r"|/sed\w{6}$|\.trs$|/test-suite\.log(\.tmp)?$|/\.ninja_(log|deps|lock)$"
)


def writable(layers: Mapping[str, tuple[Path, ...]], scratch: Path) -> tuple[Mount, ...]:
    """A mount for each place, and for `/tmp`, `/var/tmp` and `$HOME`, whose changes go into `scratch`."""
    mounts = []
    for where, below in {"/tmp": (), "/var/tmp": (), "/home/lab": (), **layers}.items():
        changes = scratch / where.strip("/").replace("/", "-")
        changes.mkdir(exist_ok=True)
        mounts.append(Mount(where, below, changes))
    return tuple(mounts)


def keep_plain(folder: Path) -> None:
    """Remove links, pipes and the like, which the lab or the user would follow out of the folder."""
    make_accessible(folder)
    for entry in walk(folder):
        if not entry.is_dir(follow_symlinks=False) and not entry.is_file(follow_symlinks=False):
            os.unlink(entry.path)


def move_contents(source: Path, destination: Path) -> None:
    """Move plain files and folders into `destination`. Where a file meets a folder, the earlier stays."""
    for entry in os.scandir(source):
        path = destination / entry.name
        if entry.is_dir() and path.is_dir():
            move_contents(Path(entry.path), path)
        elif not path.exists() or (entry.is_file() and path.is_file()):
            os.replace(entry.path, path)


def is_runners_own(path: str, others: Container[str]) -> bool:
    """Return whether `path` is a file of a test runner, a compiler or the lab. Automake's logs have twins."""
    return bool(_RUNNERS_FILES.search(path)) or (path.endswith(".log") and f"{path[:-4]}.trs" in others)


def written_files(folders: Iterable[tuple[str, Path]]) -> dict[str, str]:
    """Return a sum for each change in `folders`, by its path in the job, but for the runners' own."""
    entries: dict[str, os.DirEntry[str]] = {}
    for where, folder in folders:
        make_accessible(folder)
        found = (entry for entry in walk(folder) if not entry.is_dir(follow_symlinks=False))
        entries |= {where + entry.path.removeprefix(str(folder)): entry for entry in found}
    return {path: _sum(entry) for path, entry in entries.items() if not is_runners_own(path, entries)}


def _sum(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return os.readlink(entry)
    return file_digest(Path(entry)) if entry.is_file() else ""


class Files:
    """Paths as a job sees them, looked up in the layers without mounting anything."""

    def __init__(self, mounts: Iterable[Mount]) -> None:
        self._mounts = {PurePosixPath(m.where): (*filter(None, [m.changes]), *m.layers) for m in mounts}

    def glob(self, pattern: str) -> dict[str, Path]:
        """The plain files that an absolute path or glob names."""
        root = PurePosixPath("/")
        found = dict(self._match(root, root, PurePosixPath(pattern).parts[1:]))
        return dict(sorted(found.items()))

    def _match(
        self, shown: PurePosixPath, real: PurePosixPath, parts: tuple[str, ...]
    ) -> Iterator[tuple[str, Path]]:
        if not parts:
            if (layers := self._layers(real)) and stat.S_ISREG(layers[0].lstat().st_mode):
                yield str(shown), layers[0]
        elif parts[0] == "**":
            yield from self._match(shown, real, parts[1:] or ("*",))
            for name in self._names(real):
                if self._is_folder(real / name):
                    yield from self._match(shown / name, real / name, parts)
        else:
            is_glob = any(character in parts[0] for character in "*?[")
            names = (
                [n for n in self._names(real) if n == parts[0] or fnmatchcase(n, parts[0])]
                if is_glob
                else parts[:1]
            )
            for name in names:
                if following := self._follow(real, [name]):
                    yield from self._match(shown / name, following, parts[1:])

    def _follow(self, path: PurePosixPath, pending: list[str]) -> PurePosixPath | None:
        """Resolve links part by part, so that none leads to a file of the machine's."""
        links = 0
        while pending:
            part = pending.pop(0)
            step = path.parent if part == ".." else path / part
            if (layers := self._layers(step)) and layers[0].is_symlink():
                if (links := links + 1) > _MOST_LINKS:
                    return None
                pending[:0] = PurePosixPath(os.readlink(layers[0]).replace("//", "/")).parts
            else:
                path = step
        return path

    def _layers(self, path: PurePosixPath) -> list[Path]:
        """What makes up `path`, topmost first: one file or link, or several folders."""
        if path in self._mounts:
            return list(self._mounts[path])
        found: list[Path] = []
        for folder in self._folders(path.parent) if path.name else ():
            try:
                mode = (here := folder / path.name).lstat().st_mode
            except OSError:
                if os.path.lexists(folder / f"{DELETED}{path.name}") and not suits_overlay(folder):
                    break
                continue
            if not stat.S_ISDIR(mode):
                # A character device is overlayfs's mark of a deleted file.
                return found or ([] if stat.S_ISCHR(mode) else [here])
            found.append(here)
            if is_opaque(str(here)):
                break
        return found

    def _folders(self, path: PurePosixPath) -> list[Path]:
        layers = self._layers(path)
        return layers if path in self._mounts or (layers and stat.S_ISDIR(layers[0].lstat().st_mode)) else []

    def _is_folder(self, path: PurePosixPath) -> bool:
        return bool(self._folders(path))

    def _names(self, path: PurePosixPath) -> set[str]:
        mounted = {where.parts[len(path.parts)] for where in self._mounts if path in where.parents}
        return mounted.union(*(os.listdir(folder) for folder in self._folders(path)))
