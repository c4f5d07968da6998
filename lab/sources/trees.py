"""Pinned sources as folders. A patched tree shares the files that it does not change with the plain one."""

import filecmp
import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from lab.errors import LabError
from lab.sources import archive
from lab.sources.inputs import Inputs
from lab.sources.patch import PatchText, apply
from lab.sources.pinned import Pinned
from lab.sources.times import restore_order
from lab.system.digests import digest
from lab.system.files import link_or_copy, remove_tree, walk

_DELETED = ".lab-deleted"
# Raised when the same archive unpacks differently, so that no older folder is used.
_VERSION = 2


def layer(name: str, source: Pinned, inputs: Inputs) -> Path:
    """A read-only folder that holds the source as `name`, to be a layer of `$SRC`."""

    def make(folder: Path) -> None:
        tree = folder / "layer" / name
        tree.parent.mkdir()
        try:
            if source.edits:
                earlier = source.model_copy(update={"edits": source.edits[:-1]})
                _link_tree(layer(name, earlier, inputs) / name, tree)
                _edit(tree, inputs.verified(source.edits[-1]), folder / "edits")
            else:
                _unpack(inputs.verified(source.sha256), source.filename, tree)
                if source.order:
                    restore_order(tree, inputs.verified(source.order))
        except archive.BadArchive as error:
            raise LabError(f"can't unpack the source `{name}` from {source.origin}: {error}") from None

    return (
        inputs.cache.entry("sources", digest(name, source.files, source.filename, _VERSION), make) / "layer"
    )


def patched(name: str, source: Pinned, patch: PatchText, inputs: Inputs) -> Pinned:
    """Return `source` with the patch applied. Raises UsageError if it does not apply."""
    names = (name, Path(source.origin.removeprefix("path ")).name)
    key = digest("patch", patch.data.hex(), patch.strip, names)
    edits = _record(name, source, key, lambda tree: apply(patch, tree, names), inputs)
    return source.model_copy(
        update={"edits": (*source.edits, edits), "patches": (*source.patches, patch.name)}
    )


def with_files_of(
    name: str, source: Pinned, other: Pinned, wanted: Callable[[str], bool], inputs: Inputs
) -> Pinned:
    """Return `source` with the `wanted` files that are new or changed in `other`."""
    ours, theirs = (layer(name, one, inputs) / name for one in (source, other))
    names = [file for file in _files(theirs) if wanted(file) and not same_file(ours / file, theirs / file)]
    if not names:
        return source
    edits = inputs.derive(digest(other.contents, names), lambda file: archive.pack(theirs, names, file))
    return source.model_copy(update={"edits": (*source.edits, edits)})


def same_file(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and os.readlink(one) == os.readlink(other)
    if not (one.is_file() and other.is_file()) or one.stat().st_mode != other.stat().st_mode:
        return False
    filecmp.clear_cache()  # It goes by size and time, and the lab gives all files one time.
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)


def links_out(layer: Path) -> dict[str, str]:
    """Return the links in a source's layer that lead out of the source, with where they point."""
    links = {
        Path(entry.path).relative_to(layer): os.readlink(entry.path)
        for entry in walk(layer)
        if entry.is_symlink()
    }
    return {
        str(link): target
        for link, target in links.items()
        if not Path(os.path.normpath(link.parent / target)).is_relative_to(link.parts[0])
    }


def _files(tree: Path) -> dict[str, int]:
    """Each file's and link's inode, by its path in the tree."""
    start = len(str(tree)) + 1
    return {
        entry.path[start:]: entry.inode() for entry in walk(tree) if not entry.is_dir(follow_symlinks=False)
    }


def _record(name: str, source: Pinned, key: str, change: Callable[[Path], None], inputs: Inputs) -> str:
    def make(file: Path) -> None:
        tree, original = file.with_name("tree"), layer(name, source, inputs) / name
        _link_tree(original, tree)
        before = _files(original)
        change(tree)
        after = _files(tree)
        changed = [n for n in after if after[n] != before.get(n) and not same_file(original / n, tree / n)]
        deleted = b"\0".join(map(os.fsencode, sorted(before.keys() - after.keys())))
        _cleared(tree, _DELETED).write_bytes(deleted)
        archive.pack(tree, [*changed, _DELETED], file)

    return inputs.derive(digest(source.contents, source.filename, key), make)


def _unpack(file: Path, filename: str, tree: Path) -> None:
    unpacked = tree.parents[1] / "unpacked"
    unpacked.mkdir()
    if archive.is_archive(file):
        archive.unpack(file, unpacked)
    elif filename.endswith((".tar", ".tgz", ".zip", ".txz")) or ".tar." in filename:
        raise archive.BadArchive(
            "it is not a zip file, nor a tar file that is plain or has gzip, bzip2 or xz"
        )
    else:
        link_or_copy(file, unpacked / (Path(filename).name.strip(".") or "source"))
    only, *others = [*unpacked.iterdir()] or [unpacked]
    (only if not others and only.is_dir() and not only.is_symlink() else unpacked).rename(tree)


def _link_tree(source: Path, tree: Path) -> None:
    tree.mkdir()
    start = len(str(source))
    for entry in walk(source):
        copy = f"{tree}{entry.path[start:]}"
        if entry.is_dir(follow_symlinks=False):
            os.mkdir(copy)
        elif entry.is_symlink():
            os.symlink(os.readlink(entry.path), copy)
        else:
            try:
                os.link(entry.path, copy)
            except OSError:
                shutil.copy2(entry.path, copy)


def _edit(tree: Path, edits: Path, work: Path) -> None:
    work.mkdir()
    archive.unpack(edits, work)
    new = work / "tree"
    if new.is_symlink() or not new.is_dir() or (new / _DELETED).is_symlink():
        raise archive.BadArchive("its patched files are damaged")
    if (new / _DELETED).is_file():
        deleted = set(map(os.fsdecode, (new / _DELETED).read_bytes().split(b"\0")))
        _delete(tree, deleted & _files(tree).keys() if deleted != {""} else ())
        (new / _DELETED).unlink()
    # Newer than any file that a release ships generated from them, and than an earlier patch's.
    now = time.time_ns()
    for name in _files(new):
        path = (new / name).rename(_cleared(tree, name))
        os.utime(path, ns=(now, now), follow_symlinks=False)
    remove_tree(work)


def _delete(tree: Path, names: Iterable[str]) -> None:
    for name in names:
        (tree / name).unlink()
        for parent in Path(name).parents[:-1]:
            if any((tree / parent).iterdir()):
                break
            (tree / parent).rmdir()


def _cleared(tree: Path, name: str) -> Path:
    """The path for a new file, with nothing in its place and only real folders above it."""
    for parent in reversed(Path(name).parents[:-1]):
        if (tree / parent).is_symlink() or not (tree / parent).is_dir():
            (tree / parent).unlink(missing_ok=True)
            (tree / parent).mkdir()
    path = tree / name
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.unlink(missing_ok=True)
    return path
