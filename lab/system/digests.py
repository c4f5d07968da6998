"""Digests of values and of files."""

import hashlib
import json
import os
from pathlib import Path

from lab.system.files import files_in


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


def file_digest(path: os.PathLike[str]) -> str:
    # `hashlib.file_digest` clears a large buffer for each file, which is most of a small one's time.
    sum = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 16):
            sum.update(block)
    return sum.hexdigest()


def tree_digest(folder: Path, *, but: tuple[str, ...] = ()) -> str:
    """Return a digest of all that is below `folder`. A file with a suffix in `but` counts by name alone."""
    return digest(
        [
            (
                name,
                os.readlink(entry)
                if entry.is_symlink()
                else entry.is_file() and not name.endswith(but) and file_digest(entry),
            )
            for name, entry in files_in(folder).items()
        ]
    )
