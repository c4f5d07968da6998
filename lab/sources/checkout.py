"""A commit that has been fetched already, such as a pull request's."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lab.sources import archive, git
from lab.sources.inputs import Inputs
from lab.sources.model import Place
from lab.sources.parts import divided, sizes
from lab.sources.pinned import Pinned
from lab.system.digests import digest
from lab.system.files import files_in, walk


@dataclass(frozen=True, kw_only=True)
class Checkout:
    """The files of one commit, in a folder of the lab's."""

    folder: Path
    """It holds the commit's files and nothing else."""
    url: str
    commit: str
    published: bool
    """Whether `url` has the commit. A merge that the lab made is nowhere else."""
    key: str | None = None
    """Identifies the files, if they may differ from those of a plain clone."""
    source: Pinned | None = None
    """The source that `folder` was made from, if it is not a commit."""

    def pin(self, part: Path, inputs: Inputs) -> Pinned:
        """Return `part`, which is the folder or one below it, as a source pinned by the commit."""
        if self.source:
            return self.source
        below = "" if part == self.folder else str(part.relative_to(self.folder))
        key = digest("git", self.commit, below) if below else git.commit_key(self.commit)
        if self.key:
            sha256, *parts = in_parts(part, digest(self.key, below), inputs)
        else:
            names = (str(Path(entry.path).relative_to(part)) for entry in walk(part))
            about = f"the commit {self.commit[:12]} of {self.url}"
            sha256, parts = inputs.derive(key, lambda file: archive.pack(part, names, file), about), []
        return Pinned(
            origin=f"{self.url} {below}".strip(),
            repository=self.url,
            subfolder=below,
            sha256=sha256,
            parts=tuple(parts),
            commit=self.commit,
            place=Place(git=self.url, ref=self.commit) if self.published and not below else None,
        )


def in_parts(folder: Path, key: str, inputs: Inputs) -> dict[str, list[str]]:
    """Return the names in each of the archives that a working tree with the same files would have too."""
    files = {name: entry.stat(follow_symlinks=False) for name, entry in files_in(folder).items()}
    empty = (top for top, folders, names in os.walk(folder) if not folders + names and top != str(folder))
    parts = {}
    for number, names in enumerate(
        divided(sizes(files) | {os.path.relpath(top, folder): 0 for top in empty})
    ):
        pack = partial(archive.pack, folder, names)
        sha256 = inputs.derive(digest(key, "part", number), pack, "a part of a `--base` commit")
        parts[sha256] = [name if name in files else f"{name}/" for name in names]
    return parts
