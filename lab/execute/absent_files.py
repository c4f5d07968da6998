"""What the user's sources have, and the lab's copy of them lacks."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from lab.sources.trees import links_out
from lab.system.files import files_in

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LARGEST_POINTER = 1024


def absent_files(layers: Sequence[Path]) -> dict[str, str]:
    """Return what to do about each such file of one side, by its name in an error."""
    found = {}
    for link, target in _dangling_links(layers):
        found[Path(link).name] = (
            f"$SRC/{link} is a link to {target}, which is outside the source and so is not there; "
            "make the source a folder that holds both"
        )
    for file in _lfs_pointers(layers):
        found[Path(file).name] = f"$SRC/{file} is in Git LFS; test a checkout in which `git lfs pull` has run"
    return found


def _dangling_links(layers: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for link, target in (item for layer in layers for item in links_out(layer).items()):
        place = Path(os.path.normpath(Path("/src", link).parent / target))
        in_a_source = place.is_relative_to("/src") and any(
            os.path.lexists(layer / place.relative_to("/src")) for layer in layers
        )
        if not (in_a_source or place.is_relative_to("/usr")):
            yield link, target


def _lfs_pointers(layers: Sequence[Path]) -> Iterator[str]:
    for layer in layers:
        files = {
            name: entry for name, entry in files_in(layer).items() if entry.is_file(follow_symlinks=False)
        }
        rules = (Path(entry) for entry in files.values() if entry.name == ".gitattributes")
        if any(b"filter=lfs" in file.read_bytes() for file in rules):
            small = (name for name, entry in files.items() if entry.stat().st_size <= _LARGEST_POINTER)
            yield from (name for name in small if (layer / name).read_bytes().startswith(_LFS_POINTER))
