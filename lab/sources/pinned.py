"""A source, fixed for good: an archive, and what its patches changed."""

import os

from pydantic import Field

from lab.config.fields import Sha256, Strict
from lab.sources.model import Place
from lab.system.digests import digest

VEILED = "/"
"""How a name from `veiled` starts, and no file's does."""
NOT_FETCHED = "0" * 64
"""The sum, in a dry run, of what is not in the cache."""


def storable(name: str) -> str:
    """Return a file's name as JSON can hold it, even if it is not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def veiled(file: str) -> str:
    """Return what a bundle keeps of a file in another folder: enough to tell that a replay misses it."""
    return f"{VEILED}{digest(os.path.basename(file))[:10]}"


class StandIn(Strict):
    """What a package manager was given for a dependency that could not be fetched."""

    wanted: str
    used: str
    fits: bool
    """Whether the project's manifest allows it."""


class Pinned(Strict):
    """A source, identified by the SHA-256 of its archive and of its patched files, with its origin."""

    origin: str
    """Where it came from, in words for a reader."""
    path: str | None = None
    """The user's own file or folder that it was copied from, as the scenario names it."""
    repository: str | None = None
    """The address of the git repository that it was fetched from, without a password."""
    subfolder: str = ""
    """Its place in that repository, if it is only a part of a commit."""
    sha256: Sha256
    parts: tuple[Sha256, ...] = ()
    """A large folder's further archives."""
    filename: str = "source"
    """What to call the file if it is no archive."""
    unpack: bool = True
    commit: str | None = None
    place: Place | None = None
    """Where the very same archive can be fetched again."""
    edits: tuple[Sha256, ...] = ()
    """Archives of the files that patches changed, so that a replay needs no patch program."""
    patches: tuple[str, ...] = ()
    order: Sha256 | None = None
    """A file that ranks a folder's files by their modification times."""
    untracked: tuple[str, ...] = ()
    """The files of a checkout that git does not track."""
    ignored: tuple[str, ...] = ()
    """The files of a folder outside git that its .gitignore files name."""
    withheld: tuple[str, ...] = ()
    """In a bundle: the files that the run had, and that were left out as private. Some are `veiled`."""
    folder: str | None = None
    """The project's own folder in it."""
    tag: str | None = None
    """The last tag before its commit."""
    commits_since_tag: int = 0
    manifests: str = ""
    """For `dependencies_of`: a digest of the files that listed them."""
    stand_ins: tuple[StandIn, ...] = ()
    left_behind: tuple[str, ...] = Field(default=(), exclude=True)
    """The files that git ignores, which are not in the archive. Only this machine knows of them."""

    @property
    def is_local(self) -> bool:
        return self.path is not None

    @property
    def misfits(self) -> list[StandIn]:
        return [one for one in self.stand_ins if not one.fits]

    @property
    def contents(self) -> tuple[str, ...]:
        """The sums that decide what is in its files."""
        return (self.sha256, *self.parts, *self.edits)

    @property
    def files(self) -> tuple[str, ...]:
        """The sums of all the input files that make it."""
        return (*self.contents, self.order) if self.order else self.contents
