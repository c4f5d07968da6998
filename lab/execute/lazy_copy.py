"""Lay `$BUILD` over a large source, where a step would copy that source into it.

An overlay differs from a copy in small ways: its files may have other links, for one. So a build
that fails on it is made again on a real copy, and a small source is always copied.
"""

import os
import re
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from lab.system import process
from lab.system.files import walk
from lab.system.whiteouts import is_opaque

MARKS = "below"
"""The part of a build's folder that has a file for the source below `$BUILD`, by its name."""
_COPY = re.compile(r"cp -a \$SRC/([\w.-]+)/\. \.")
_LARGE, _BLOCK = 100 << 20, 4096


def stand_in_for(script: str, folder: Path, layers: Sequence[Path]) -> bool:
    """Return whether `script` copies a large source, and if so, do its work for the build in `folder`."""
    if not (copy := _COPY.fullmatch(script.strip())) or os.listdir(folder / "build") or below(folder, layers):
        return False
    changes = folder / "src" / copy[1]
    is_replaced = os.path.lexists(changes) and (changes.is_symlink() or not changes.is_dir())
    if is_replaced or is_opaque(str(changes)) or not any(_is_large(layer / copy[1]) for layer in layers):
        return False
    if changes.exists():  # With the marks of what earlier steps have deleted.
        process.run(["cp", "-a", f"{changes}/.", str(folder / "build")])
    (folder / MARKS / copy[1]).touch()
    return True


def below(folder: Path, layers: Sequence[Path]) -> tuple[Path, ...]:
    """Return the folders, of the source `layers`, that lie below `$BUILD` of the build in `folder`."""
    names = [mark.name for mark in folder.glob(f"{MARKS}/*")]
    return tuple(filter(Path.is_dir, (layer / name for name in names for layer in layers)))


def _is_large(source: Path) -> bool:
    files = walk(source) if source.is_dir() else ()
    sizes = (_BLOCK + entry.stat(follow_symlinks=False).st_size for entry in files)
    return any(total > _LARGE for total in accumulate(sizes))
