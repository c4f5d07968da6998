"""Digests of values and of files."""

import hashlib
import json
import os
from pathlib import Path

from lab.system.files import files_in


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tree_digest(folder: Path, *, but: tuple[str, ...] = ()) -> str:
    """Return a digest of all that is below `folder`. A file with a suffix in `but` counts by name alone."""
    return digest(
        [
            (
                name,
                os.readlink(entry)
                if entry.is_symlink()
                else entry.is_file() and not name.endswith(but) and file_digest(Path(entry)),
            )
            for name, entry in files_in(folder).items()
        ]
    )
