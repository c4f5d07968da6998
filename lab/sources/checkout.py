"""A commit that has been fetched already, such as a pull request's."""

from dataclasses import dataclass
from pathlib import Path

from lab.sources import archive, git
from lab.sources.inputs import Inputs
from lab.sources.model import Place
from lab.sources.pinned import Pinned
from lab.system.digests import digest
from lab.system.files import walk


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
        names = (str(Path(entry.path).relative_to(part)) for entry in walk(part))
        key = digest("git", self.commit, below) if below else git.commit_key(self.commit)
        key = digest(self.key, below) if self.key else key
        return Pinned(
            origin=f"{self.url} {below}".strip(),
            repository=self.url,
            subfolder=below,
            sha256=inputs.derive(key, lambda file: archive.pack(part, names, file)),
            commit=self.commit,
            place=Place(git=self.url, ref=self.commit) if self.published and not below else None,
        )
