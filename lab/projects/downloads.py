"""Fetch what a build would download, so that it is a pinned source, and the build needs no network."""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel

from lab.errors import LabError
from lab.projects.answer import Download
from lab.sources.debian import copies_of
from lab.sources.fetch import Fetcher
from lab.sources.model import Source


class Fetched(BaseModel, frozen=True, defer_build=True):
    """A download, as a source of the scenario."""

    download: Download
    source: Source

    @property
    def name(self) -> str:
        return "dep-" + re.sub(r"[^A-Za-z0-9]+", "-", self.download.name).strip("-").lower()

    def option(self) -> str | None:
        """Return the word that tells CMake where it is, as the shell is to read it."""
        return f"-D{self.download.variable}=$SRC/{self.name}" if self.download.variable else None

    def placing(self, project: str) -> str | None:
        """Return the command that puts it in its place in the folder `project`."""
        if self.download.file:
            return f"install -Dm644 $SRC/{self.name}/* ./{shlex.quote(self.download.file)}"
        if not self.download.into:
            return None
        into = f"{project}/{shlex.quote(self.download.into)}"
        return f"mkdir -p {into} && cp -a $SRC/{self.name}/. {into}"


def fetch(download: Download, fetcher: Fetcher, allow: Callable[[Fetched], None]) -> Iterator[Fetched]:
    """Yield `download` from upstream, and then Debian's copies of it. `allow` raises to refuse a place."""
    # Over SSH, git would log in as the user. A local path would give the build any of the user's files.
    address = re.sub(r"^(?:ssh://)?git@([^:/]+)[:/]|^git://([^/]+)/", r"https://\1\2/", download.address)
    if not address.startswith(("https://", "http://")):
        return
    version = (download.ref or "") if download.git else Path(urlsplit(address).path).name
    wanted = f"{download.name} {version}".strip()
    for source in _candidates(download, address, wanted, fetcher):
        allow(Fetched(download=download, source=source))
        with suppress(LabError):
            pinned = fetcher.pin(download.name, source, Path())
            exact = {"ref": pinned.commit} if source.git else {"sha256": pinned.sha256}
            yield Fetched(download=download, source=source.model_copy(update=exact))


def _candidates(download: Download, address: str, wanted: str, fetcher: Fetcher) -> Iterator[Source]:
    differs = f"{wanted}, as the project patches it" if download.is_patched else None
    if download.git:
        ref = download.ref and download.ref.removeprefix("origin/")
        yield Source(git=address, ref=ref, auxiliary=True, stands_in_for=differs)
    else:
        yield Source(
            url=address,
            sha256=download.sha256,
            auxiliary=True,
            stands_in_for=differs,
            unpack=not download.file,
        )
    with suppress(LabError):
        copies = copies_of(address, download.name, fetcher.inputs) if download.may_stand_in else []
        # Another major version seldom has the same interface.
        major = re.findall(r"(?<![\da-f])(\d+)\.\d|$", download.ref or urlsplit(address).path)[0]
        copies.sort(key=lambda copy: not re.search(rf"=(?:\d+:)?{major}\.", copy))
        yield from (
            Source(debian=copy, auxiliary=True, stands_in_for=wanted) for copy in dict.fromkeys(copies)
        )
