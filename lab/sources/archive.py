"""Write trees to tar files, and unpack archives from strangers without leaving the folder."""

import calendar
import lzma
import os
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

# Zip files, and so wheels, can't hold a time before 1980.
EPOCH = 946684800


class BadArchive(Exception):
    """The archive is damaged, or a member lies outside its folder."""


@dataclass(frozen=True)
class _Member:
    """A file, folder or link in a tar or zip file."""

    name: str
    content: IO[bytes] | None = None
    executable: bool = False
    mtime: float | None = None
    symlink: str | None = None
    same_as: str | None = None


def is_archive(path: Path) -> bool:
    try:
        return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)
    except (EOFError, zlib.error, lzma.LZMAError):
        return True


def pack(folder: Path, names: Iterable[str], destination: Path) -> None:
    """Write the named files to a tar file, below `tree/`. The same files always give the same bytes."""
    with tarfile.open(destination, "w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar:
        for name in ("", *sorted(names)):
            path, info = folder / name, tarfile.TarInfo(f"tree/{name}")
            status = path.lstat() if name else path.stat()
            info.mtime, info.mode = EPOCH, 0o755 if status.st_mode & 0o100 else 0o644
            if stat.S_ISREG(status.st_mode):
                info.size = status.st_size
                with path.open("rb") as file:
                    tar.addfile(info, file)
            elif stat.S_ISLNK(status.st_mode):
                info.type, info.linkname = tarfile.SYMTYPE, os.readlink(path)
                tar.addfile(info)
            elif stat.S_ISDIR(status.st_mode):
                info.type = tarfile.DIRTYPE
                tar.addfile(info)
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header in memory.


def unpack(archive: Path, folder: Path, *, links: bool = True) -> None:
    """Unpack into the empty `folder`. Devices and pipes are left out, and so are links without `links`."""
    real: set[PurePosixPath] = set()

    def place(name: str) -> Path:
        """Where a member goes. Each folder above it is made here, so none of them is a link."""
        relative = PurePosixPath(name)
        if relative.is_absolute() or ".." in relative.parts:
            raise BadArchive(f"`{name}` lies outside its folder")
        for parent in reversed(relative.parents[:-1]):
            if parent not in real:
                if os.path.lexists(folder / parent):
                    raise BadArchive(f"`{name}` lies behind a link or a file")
                (folder / parent).mkdir()
                real.add(parent)
        return folder / relative

    try:
        for member in _members(archive):
            if member.content is None and member.symlink is None and member.same_as is None:
                place(f"{member.name or '.'}/x")
                continue
            path = place(member.name)
            if path == folder or PurePosixPath(member.name) in real:
                raise BadArchive(f"`{member.name}` is both a folder and a file")
            path.unlink(missing_ok=True)
            if member.content is not None:
                _write(member, member.content, path)
            elif member.symlink is not None and links:
                path.symlink_to(member.symlink)
            elif member.same_as is not None:
                os.link(place(member.same_as), path, follow_symlinks=False)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise BadArchive(str(error) or "it is cut short") from None
    except OSError as error:
        if error.errno is None or isinstance(error, FileNotFoundError):
            raise BadArchive(str(error)) from None
        raise


def _write(member: _Member, content: IO[bytes], path: Path) -> None:
    with path.open("xb") as file:
        shutil.copyfileobj(content, file, 1 << 20)
    path.chmod(0o755 if member.executable else 0o644)
    # Autotools compares the times of a release's generated files.
    os.utime(path, (member.mtime or EPOCH,) * 2)


def _members(archive: Path) -> Iterator[_Member]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive, encoding="utf-8") as tar:
            yield from _tar_members(tar)
        return
    with zipfile.ZipFile(archive) as zipped:
        inner = [name for name in zipped.namelist() if re.fullmatch(r"(pkg|info)-[^/]*\.tar\.zst", name)]
        is_conda = inner and "metadata.json" in zipped.namelist()
        yield from _conda_members(zipped, inner) if is_conda else _zip_members(zipped)


def _tar_members(tar: tarfile.TarFile) -> Iterator[_Member]:
    while info := tar.next():
        if info.isreg():
            yield _Member(info.name, tar.extractfile(info), bool(info.mode & 0o100), info.mtime)
        elif info.issym():
            yield _Member(info.name, symlink=info.linkname)
        elif info.islnk():
            yield _Member(info.name, same_as=info.linkname)
        elif info.isdir():
            yield _Member(info.name)
        tar.members.clear()  # type: ignore[attr-defined]


def _conda_members(zipped: zipfile.ZipFile, names: list[str]) -> Iterator[_Member]:
    """Yield the files of a `.conda` package, which is a zip file of two tar files."""
    import zstandard

    for name in names:
        with tempfile.TemporaryFile() as plain:
            try:
                zstandard.ZstdDecompressor().copy_stream(zipped.open(name), plain)
            except zstandard.ZstdError as error:
                raise BadArchive(str(error)) from None
            plain.seek(0)
            with tarfile.open(fileobj=plain, encoding="utf-8") as tar:
                yield from _tar_members(tar)


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[_Member]:
    for info in zipped.infolist():
        mode = info.external_attr >> 16
        if info.is_dir():
            yield _Member(info.filename)
        elif stat.S_ISLNK(mode):
            yield _Member(info.filename, symlink=os.fsdecode(zipped.read(info)))
        else:
            yield _Member(info.filename, zipped.open(info), bool(mode & 0o100), _zip_time(info))


def _zip_time(info: zipfile.ZipInfo) -> int | None:
    try:
        return calendar.timegm(info.date_time)
    except ValueError:
        return None
