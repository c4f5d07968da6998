"""Store a large folder as several archives, so that an edit adds only the one that holds it.

Where the archives part depends on the files' names and sizes alone, so a folder has the same sums anywhere.
"""

import json
import os
import shutil
import stat
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from lab.sources import archive
from lab.sources.inputs import Inputs
from lab.system.files import files_in, link

_LEAST_PART, _MOST_PARTS = 1 << 20, 64
_TAR_BLOCK = 512
_CONTENTS = "parts.json"


def sizes(files: Mapping[str, os.stat_result]) -> dict[str, int]:
    return {name: status.st_size * stat.S_ISREG(status.st_mode) for name, status in files.items()}


def divided(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """Yield the names of each part. A small folder is one part, and a large file is a part of its own."""
    total = sum(sizes.values()) + _TAR_BLOCK * len(sizes)
    if total < 8 * _LEAST_PART:
        yield sorted(sizes)
        return
    # A power of two, so that it seldom changes as the folder grows.
    usual = max(_LEAST_PART, 1 << (total // _MOST_PARTS).bit_length())
    part: list[str] = []
    for name in sorted(sizes):
        if sizes[name] >= usual:
            yield [name]
            continue
        part.append(name)
        # A part ends after a file by a chance that goes with its size, and that its name draws.
        if zlib.crc32(os.fsencode(name)) % usual < sizes[name] + _TAR_BLOCK:
            yield part
            part = []
    yield from [part] if part else []


def assemble(sums: Sequence[str], ranks: Mapping[str, int], tree: Path, entry: Path, inputs: Inputs) -> None:
    """Make `tree` in the new cache `entry`. It shares the files of the entry that has most of its parts."""
    model, theirs = _model(sums, inputs)
    contents, linked = {}, set()
    for sha256 in sums:
        if model and sha256 in theirs:
            contents[sha256] = theirs[sha256]
            _link(theirs[sha256], model, tree)
            linked.update(theirs[sha256])
        else:
            (work := entry / "unpacked").mkdir()
            archive.unpack(inputs.verified(sha256), work)
            contents[sha256] = _move(work / "tree", tree)
            shutil.rmtree(work)
    _set_times(tree, ranks, linked)
    _describe(tree, contents, entry)


def offer(tree: Path, contents: Mapping[str, list[str]], entry: Path) -> None:
    """Let `assemble` share the files of `tree`, in the new cache `entry`, as if it had unpacked them."""
    for file in (file for file in files_in(tree).values() if not file.is_symlink()):
        os.chmod(file, 0o755 if file.stat().st_mode & 0o100 else 0o644)
        os.utime(file, (archive.EPOCH,) * 2)
    _describe(tree, contents, entry)


def _describe(tree: Path, contents: Mapping[str, list[str]], entry: Path) -> None:
    (entry / _CONTENTS).write_text(json.dumps({"tree": str(tree.relative_to(entry)), "parts": contents}))


def _model(sums: Sequence[str], inputs: Inputs) -> tuple[Path | None, dict[str, list[str]]]:
    """Return the tree in the cache that has most of these parts, and the names in each of its parts."""
    found = []
    for file in (inputs.cache.root / "sources").glob(f"*/{_CONTENTS}"):
        with suppress(OSError):
            text = file.read_text()
            found.append((sum(sha256 in text for sha256 in sums), file.stat().st_mtime, file.parent.name))
    if found and max(found)[0] and (entry := inputs.cache.find("sources", max(found)[2])):
        stored = json.loads((entry / _CONTENTS).read_text())
        return entry / stored["tree"], stored["parts"]
    return None, {}


def _link(names: Sequence[str], model: Path, tree: Path) -> None:
    folders = _Folders(tree)
    for name in names:
        place = folders.place(name)
        if os.path.islink(original := f"{model}/{name}"):
            os.symlink(os.readlink(original), place)
        elif not name.endswith("/"):
            link(original, place)


def _move(unpacked: Path, tree: Path) -> list[str]:
    """Move the files of `unpacked` into `tree`, and return their names. An empty folder's ends in a slash."""
    if unpacked.is_symlink() or not unpacked.is_dir():
        raise archive.BadArchive("one of its parts is damaged")
    folders = _Folders(tree)
    empty = [
        f"{os.path.relpath(top, unpacked)}/" for top, below, files in os.walk(unpacked) if not below + files
    ]
    files = files_in(unpacked)
    for name in empty:
        folders.place(name)
    for name, file in files.items():
        os.rename(file, folders.place(name))
    return [*empty, *files]


class _Folders:
    """Makes the folders of a tree. The parts may be a stranger's, so none may lie behind another's link."""

    def __init__(self, tree: Path) -> None:
        self._tree, self._made = tree, set[str]()

    def place(self, name: str) -> str:
        self._make(name.rpartition("/")[0])
        if not name.endswith("/") and os.path.lexists(f"{self._tree}/{name}"):
            raise archive.BadArchive(f"`{name}` is in two of its parts")
        return f"{self._tree}/{name}"

    def _make(self, folder: str) -> None:
        if folder not in self._made:
            if folder:
                self._make(folder.rpartition("/")[0])
            if (path := self._tree / folder).is_symlink() or path.is_file():
                raise archive.BadArchive(f"`{folder}` is both a folder and a file")
            path.mkdir(exist_ok=True)
            self._made.add(folder)


def _set_times(tree: Path, ranks: Mapping[str, int], linked: set[str]) -> None:
    """Give the files times in the order of their `ranks`. The `linked` ones keep theirs where that allows."""
    files = {name: file for name, file in files_in(tree).items() if not file.is_symlink()}
    last = archive.EPOCH - 1
    for _, group in groupby(
        sorted(files, key=lambda name: ranks.get(name, 0)), lambda name: ranks.get(name, 0)
    ):
        times = {name: int(files[name].stat().st_mtime) for name in group}
        last = min((time for name, time in times.items() if name in linked and time > last), default=last + 1)
        for name in (name for name, time in times.items() if time != last):
            if name in linked:
                os.rename(shutil.copy(files[name], tree.with_name(".copy")), files[name])
            os.utime(files[name], (last, last))
