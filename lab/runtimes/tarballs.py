"""Root file systems as tar streams. What is unpacked belongs to the user, and stays inside its folder."""

import os
import shutil
import tarfile
from pathlib import Path
from typing import IO

from lab.errors import LabError
from lab.system.files import remove
from lab.system.whiteouts import DELETED, OPAQUE_FILE

_MOST_LINKS = 40


def inside(root: Path, path: str) -> Path:
    """Resolve `path` as a process whose root is `root` would. No link on the way can lead out of it."""
    pending, parts, links = path.split("/")[::-1], list[str](), 0
    while pending:
        part = pending.pop()
        if part == "..":
            parts = parts[:-1]
        elif part in ("", "."):
            continue
        elif not (here := root.joinpath(*parts, part)).is_symlink():
            parts.append(part)
        elif (links := links + 1) > _MOST_LINKS:
            raise LabError(f"the links at {path} lead in a circle")
        else:
            target = os.readlink(here)
            parts = [] if target.startswith("/") else parts
            pending += target.split("/")[::-1]
    return root.joinpath(*parts)


def _clear(folder: Path, kept: set[Path]) -> None:
    for path in list(folder.iterdir()):
        if path not in kept:
            remove(path)
        elif path.is_dir() and not path.is_symlink():
            _clear(path, kept)


def unpack(stream: IO[bytes], root: Path, *, strip: int = 0, under: str = "") -> None:
    """Apply one OCI layer, with its deletions, to `root`. Devices are left out."""
    made: set[Path] = set()

    def place(name: str) -> Path | None:
        """Return the path of the entry itself, which may be a link. None for the root."""
        name = "/".join(name.split("/")[strip:])
        parent, _, last = f"{under}/{name}".rstrip("/").rpartition("/")
        return None if not name or last in ("", ".", "..") else inside(root, parent) / last

    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        for member in archive:
            if (path := place(member.name)) is None:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            made.add(path.parent)
            if path.name == OPAQUE_FILE:
                _clear(path.parent, made)
            elif path.name.startswith(DELETED):
                if (name := path.name.removeprefix(DELETED)) not in ("", ".", ".."):
                    remove(path.with_name(name))
            else:
                made.add(path)
                _create(archive, member, path, place(member.linkname) if member.islnk() else None)


def _create(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path, original: Path | None) -> None:
    if not (member.isdir() and path.is_dir() and not path.is_symlink()):
        remove(path)
    if member.isdir():
        path.mkdir(exist_ok=True)
        path.chmod(member.mode & 0o1777 | 0o700)
    elif member.issym():
        path.symlink_to(member.linkname)
    elif member.islnk():
        if original and original.is_symlink():
            path.symlink_to(os.readlink(original))
        elif original and original.is_file():
            os.link(original, path)
    elif member.isfile() and (content := archive.extractfile(member)):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        path.chmod(member.mode & 0o777 | 0o400)
        os.utime(path, (member.mtime, member.mtime))  # Or Python would find every .pyc stale.


def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def pack(folders: dict[str, Path], archive: Path) -> None:
    """Write each of `folders` to `archive` under its name, owned by root."""
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for name, folder in folders.items():
            tar.add(folder, name, filter=as_root)
