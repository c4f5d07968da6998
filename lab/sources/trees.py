"""Pinned sources as folders. A patched tree shares the files that it does not change with the plain one."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lab.errors import LabError
from lab.sources import archive, parts
from lab.sources.inputs import Inputs
from lab.sources.patch import PatchText, apply
from lab.sources.pinned import Pinned
from lab.sources.times import read_order, restore_order
from lab.system.digests import digest
from lab.system.files import (
    files_in,
    link,
    link_or_copy,
    newest_time,
    remove,
    remove_tree,
    remove_with_empty_parents,
    same_bytes,
)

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
                shutil.copytree(layer(name, earlier, inputs) / name, tree, symlinks=True, copy_function=link)
                _edit(tree, inputs.verified(source.edits[-1]), folder / "edits")
            elif not source.unpack:
                tree.mkdir()
                link_or_copy(inputs.verified(source.sha256), tree / _plain_name(source.filename))
            else:
                ranks = read_order(inputs.verified(source.order)) if source.order else {}
                if source.parts:
                    parts.assemble(source.contents, ranks, tree, folder, inputs)
                else:
                    _unpack(inputs.verified(source.sha256), source.filename, tree)
                    restore_order(tree, ranks)
        except archive.BadArchive as error:
            raise LabError(f"can't unpack the source `{name}` from {source.origin}: {error}") from None

    key = digest(name, source.files, source.filename, _VERSION if source.unpack else "packed")
    return (
        inputs.cache.entry("sources", key, make, about=f"the source {name}, from {source.origin}") / "layer"
    )


def patched(name: str, source: Pinned, patch: PatchText, inputs: Inputs) -> Pinned:
    """Return `source` with the patch applied. Raises UsageError if it does not apply."""
    names = (name, Path(source.path or source.subfolder or source.repository or source.filename).name)
    # `git diff` names files from the repository's top, and `diff` from the folder that it was run in.
    headers = rb"(?m)^(?:---|\+\+\+|diff) .*(?<![^/\s\"])%s/" % re.escape(os.fsencode(source.folder or ""))
    below = source.folder if source.folder and not re.search(headers, patch.data) else ""
    names = (name, Path(below).name) if below else names
    key = digest("patch", patch.data.hex(), patch.strip, names, *filter(None, [below]))
    edits = _record(name, source, key, lambda tree: apply(patch, _real_folder(tree, below), names), inputs)
    return source.model_copy(
        update={"edits": (*source.edits, edits), "patches": (*source.patches, patch.name)}
    )


def _real_folder(tree: Path, below: str) -> Path:
    if not (tree / below).resolve().is_relative_to(tree.resolve()):
        raise LabError(f"the source's folder `{below}` is a link that leads out of it")
    return tree / below


def with_files_of(
    name: str, source: Pinned, other: Pinned, wanted: Callable[[str], bool], inputs: Inputs
) -> Pinned:
    """Return `source` with the `wanted` files that are new or changed in `other`."""
    ours, theirs = (layer(name, one, inputs) / name for one in (source, other))
    names = [file for file in files_in(theirs) if wanted(file) and not same_file(ours / file, theirs / file)]
    if not names:
        return source
    edits = inputs.derive(digest(other.contents, names), lambda file: archive.pack(theirs, names, file))
    return source.model_copy(update={"edits": (*source.edits, edits)})


def same_file(one: Path, other: Path) -> bool:
    with suppress(OSError):
        if os.path.samestat(os.lstat(one), os.lstat(other)):
            return True
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and os.readlink(one) == os.readlink(other)
    if not (one.is_file() and other.is_file()) or one.stat().st_mode != other.stat().st_mode:
        return False
    return same_bytes(one, other)


def links_out(layer: Path) -> dict[str, str]:
    """Return the links in a source's layer that lead out of the source, with where they point."""
    links = {Path(name): os.readlink(entry) for name, entry in files_in(layer).items() if entry.is_symlink()}
    ends = {path: Path(os.path.normpath(path.parent / target)) for path, target in links.items()}
    return {str(path): links[path] for path, end in ends.items() if not end.is_relative_to(path.parts[0])}


def _record(name: str, source: Pinned, key: str, change: Callable[[Path], None], inputs: Inputs) -> str:
    def make(file: Path) -> None:
        tree, original = file.with_name("tree"), layer(name, source, inputs) / name
        shutil.copytree(original, tree, symlinks=True, copy_function=link)
        before = files_in(original)
        change(tree)
        after = files_in(tree)
        replaced = (n for n in after if n not in before or after[n].inode() != before[n].inode())
        changed = [n for n in replaced if not same_file(original / n, tree / n)]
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
        link_or_copy(file, unpacked / _plain_name(filename))
    only, *others = [*unpacked.iterdir()] or [unpacked]
    (only if not others and only.is_dir() and not only.is_symlink() else unpacked).rename(tree)


def _plain_name(filename: str) -> str:
    return Path(filename).name.strip(".") or "source"


def _edit(tree: Path, edits: Path, work: Path) -> None:
    work.mkdir()
    archive.unpack(edits, work)
    new = work / "tree"
    if new.is_symlink() or not new.is_dir() or (new / _DELETED).is_symlink():
        raise archive.BadArchive("its patched files are damaged")
    if (new / _DELETED).is_file():
        deleted = set(map(os.fsdecode, (new / _DELETED).read_bytes().split(b"\0")))
        for name in deleted & files_in(tree).keys() if deleted != {""} else ():
            remove_with_empty_parents(tree, name)
        (new / _DELETED).unlink()
    # Newer than any file that a release ships generated from them, and than an earlier patch's.
    # It is no newer than that, so that the patched build can keep files that base's has made.
    later = newest_time([tree]) + 2 * 10**9
    for name in files_in(new):
        path = (new / name).rename(_cleared(tree, name))
        os.utime(path, ns=(later, later), follow_symlinks=False)
    remove_tree(work)


def _cleared(tree: Path, name: str) -> Path:
    """The path for a new file, with nothing in its place and only real folders above it."""
    for parent in reversed(Path(name).parents[:-1]):
        if (tree / parent).is_symlink() or not (tree / parent).is_dir():
            (tree / parent).unlink(missing_ok=True)
            (tree / parent).mkdir()
    remove(tree / name)
    return tree / name
