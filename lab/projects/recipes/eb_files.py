"""Get an easyconfig's sources and patches, before its sealed build."""

import configparser
import ipaddress
import os
import re
import shutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from lab.errors import LabError
from lab.projects.recipes.eb_survey import File, within
from lab.sources.debian import urls_with_sum
from lab.sources.download import download, without_password
from lab.sources.fetch import Fetcher
from lab.sources.pinned import NOT_FETCHED
from lab.system.digests import digest, file_digest

_ON_PYPI = re.compile(r"https://pypi\.(?:python\.)?org/packages/source/./([^/]+)/([^/]+)")
_AT_GNU = re.compile(r"\w+://ftp(?:mirror)?\.gnu\.org/(?:pub/)?gnu/")
_MIRROR = "https://sources.easybuild.io"
_TRUST = "if the pull request can be trusted with that, use --trust-pr"


@dataclass(frozen=True)
class Found:
    """A file that is in the cache now."""

    sha256: str
    origin: str
    """The URL that gave it, or words for where it was."""

    @property
    def place(self) -> dict[str, str]:
        return {"url" if "://" in self.origin else "cached": self.origin, "sha256": self.sha256}


def source_path() -> list[Path]:
    """Return the folders in which the user's own `eb` keeps sources."""
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    named = filter(None, os.environ.get("EASYBUILD_CONFIGFILES", "").split(","))
    with suppress(configparser.Error):
        settings.read(
            [*sorted(Path("/etc/easybuild.d").glob("*.cfg")), home / "easybuild/config.cfg", *named]
        )

    def setting(name: str) -> str | None:
        return os.environ.get(f"EASYBUILD_{name.upper()}") or settings.get("config", name, fallback=None)

    path = setting("sourcepath") or f"{setting('prefix') or '~/.local/easybuild'}/sources"
    return [Path(folder).expanduser() for folder in path.split(":") if folder]


def addresses(file: File) -> Iterator[str]:
    """Yield the URLs that `eb` would try for `file`: its own, GNU's other host, and EasyBuild's mirror."""
    for url in file.urls:
        yield url
        if found := _AT_GNU.match(url):
            yield from (f"https://{host}.gnu.org/gnu/{url[found.end() :]}" for host in ("ftp", "ftpmirror"))
    mirrors = os.environ.get("EASYBUILD_EXTRA_SOURCE_URLS", _MIRROR).split("|")
    for mirror in filter(None, mirrors):
        yield f"{mirror.rstrip('/')}/{file.software[0].lower()}/{quote(file.software)}/{quote(file.name)}"


def look_in(folders: Sequence[Path], file: File) -> Iterator[Path]:
    """Yield the places in `folders` that have `file`, in EasyBuild's layout and order."""
    letter = file.software[0].lower() if file.software[0].isalpha() else "0"
    for folder in folders:
        for below in (folder / letter / file.software, folder / file.software, folder):
            for path in (below / file.name, below / "extensions" / file.name):
                if path.is_file():
                    yield path


@dataclass(frozen=True)
class Finder:
    """Looks for files beside the easyconfigs, in the source path, upstream, and in Debian."""

    fetcher: Fetcher
    forges: frozenset[str] | None = None
    """For a pull request that is not trusted: the hosts of its forge."""

    def get(self, file: File, folders: Sequence[Path], tops: Sequence[Path]) -> Found:
        """Return `file` from the easyconfig's own `folders`, which lie in `tops`, or from elsewhere."""
        for path in look_in(folders, file):
            # It is part of the recipe, so it is for EasyBuild to find fault with its sum.
            if self.forges is None or any(within(top, path) for top in tops):
                return self._add(path, f"{file.name}, beside the easyconfig")
        if self.forges is not None and not file.sums:
            raise LabError(f"{file.name} has no SHA-256 checksum; {_TRUST}")
        reasons = []
        for path in look_in(source_path(), file):
            if not file.sums or file_digest(path) in file.sums:
                return self._add(path, f"{file.name}, from EasyBuild's source path")
            reasons.append(f"the one in EasyBuild's source path has the sha256 {file_digest(path)}")
        inputs, sums = self.fetcher.inputs, file.sums
        key = digest("easybuild source", sums)
        if sums and (note := inputs.recall(key)):
            sha256, url = inputs.verified(note).read_text().split(" ", 1)
            if inputs.find(sha256):
                return Found(sha256, url)
        if self.fetcher.dry:
            return Found(NOT_FETCHED, "https://not.fetched")
        with self.fetcher.progress.doing(f"fetch {file.name}"):
            if found := self._upstream(file, reasons) or self._from_debian(file, reasons):
                inputs.derive(key, lambda note: note.write_text(f"{found.sha256} {found.origin}"))
                return found
        raise LabError(
            f"can't get {file.name}: {'; '.join(reasons) or 'the easyconfig gives no URL for it'}. "
            "Put it in EasyBuild's source path ($EASYBUILD_SOURCEPATH)"
        )

    def _add(self, path: Path, origin: str) -> Found:
        with self.fetcher.inputs.cache.scratch() as work:
            return Found(self.fetcher.inputs.add(shutil.copyfile(path, work / "copy")), origin)

    def _upstream(self, file: File, reasons: list[str]) -> Found | None:
        inputs = self.fetcher.inputs
        for url in dict.fromkeys(addresses(file)):
            try:
                guard = None if self.forges is None else self._refuse_private
                if on_pypi := _ON_PYPI.fullmatch(url):
                    from lab.sources.pypi import find_on_pypi  # It is slow to load.

                    url, guard = find_on_pypi(on_pypi[1], on_pypi[2], inputs)[0], None
                if not url.startswith(("http://", "https://", "ftp://")):
                    raise LabError(f"{url} is not an HTTP or FTP address")
                sha256 = download(url, file.sums[0] if len(file.sums) == 1 else None, inputs, guard)
                if file.sums and sha256 not in file.sums:
                    raise LabError(f"{url} has the sha256 {sha256}, which the easyconfig does not list")
                return Found(sha256, without_password(url))
            except LabError as error:
                reasons.append(error.message)
        return None

    def _from_debian(self, file: File, reasons: list[str]) -> Found | None:
        for sha256 in file.sums:
            try:
                for url in urls_with_sum(sha256, self.fetcher.inputs):
                    with suppress(LabError):
                        return Found(download(url, sha256, self.fetcher.inputs), without_password(url))
                reasons.append("Debian has no file with its checksum")
            except LabError as error:
                reasons.append(error.message)
        return None

    def _refuse_private(self, host: str) -> None:
        """Raise if `host` is on a private network, which a stranger must not have the lab ask."""
        try:
            addresses = [] if host in (self.forges or ()) else socket.getaddrinfo(host, None)
        except (OSError, UnicodeError):
            return  # Only a proxy can reach it, if anything can.
        if not all(ipaddress.ip_address(address[4][0]).is_global for address in addresses):
            raise LabError(f"{host} is on a private network; {_TRUST}")


def forge_hosts(pulls: Sequence[str]) -> frozenset[str]:
    urls = (pull[pull.find("http") :] for pull in pulls)
    return frozenset(filter(None, (urlsplit(url).hostname for url in urls)))
