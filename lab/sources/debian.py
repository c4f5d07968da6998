"""Debian's source packages and indexes, and its copies of upstream releases."""

import lzma
import re
import time
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from lab.config.mirrors import debian_mirror
from lab.errors import LabError, UsageError
from lab.sources.download import NotFound, download, without_password
from lab.sources.inputs import Inputs
from lab.system.digests import digest

if TYPE_CHECKING:
    from debian.deb822 import Sources

_SMALL = 300 << 20
SUITES = ("trixie", "bookworm", "sid")
"""Where a file or a version is looked for."""


def fetch_debian(package: str, sha256: str | None, inputs: Inputs) -> str:
    """Download the orig tarball of `NAME=VERSION` from the pool, where a mirror may have no `.dsc`."""
    name, version = package.split("=")
    version = version.split(":", 1)[-1]
    stems = (f"{version.rsplit('-', 1)[0]}.orig", version)
    letter = name[:4] if name.startswith("lib") else name[0]
    mirror = debian_mirror()
    for stem in stems:
        for ending in ("xz", "gz", "bz2"):
            try:
                return download(
                    f"{mirror}/pool/main/{letter}/{name}/{name}_{stem}.tar.{ending}", sha256, inputs
                )
            except NotFound:
                continue
    raise LabError(f"{without_password(mirror)} has no source of {package}")


def index(suite: str, part: str, inputs: Inputs) -> bytes:
    """Return today's list of a suite's sources or packages. `part` is like `source/Sources`."""
    url = f"{debian_mirror()}/dists/{suite}/main/{part}.xz"

    def fetch(file: Path) -> None:
        file.write_bytes(lzma.decompress(inputs.verified(download(url, None, inputs)).read_bytes()))

    return inputs.index(digest(url, time.strftime("%F")), fetch, f"Debian {suite}'s {part}").read_bytes()


def _paragraphs(text: bytes, marker: bytes) -> Iterator[bytes]:
    """Yield the paragraphs that hold `marker`. Parsing a whole index would take many seconds."""
    for found in re.finditer(re.escape(marker), text):
        end = text.find(b"\n\n", found.end())
        yield text[text.rfind(b"\n\n", 0, found.end()) + 1 : end if end > 0 else None].strip()


def source_versions(name: str, suite: str, inputs: Inputs) -> list["Sources"]:
    """Return the entries of the source package `name` in `suite`, newest first."""
    from debian.deb822 import Sources
    from debian.debian_support import Version

    def look_up(file: Path) -> None:
        text = b"\n" + index(suite, "source/Sources", inputs)
        file.write_bytes(b"\n\n".join(_paragraphs(text, f"\nPackage: {name}\n".encode())))

    key = digest(debian_mirror(), suite, time.strftime("%F"), name)
    text = inputs.verified(inputs.derive(key, look_up)).read_text(errors="replace")
    # A suite also keeps old versions that other packages were built with.
    entries = Sources.iter_paragraphs(text, use_apt_pkg=False)
    return sorted(entries, key=lambda entry: Version(entry["Version"]), reverse=True)


def current_version(name: str, suite: str, inputs: Inputs) -> tuple[str, str | None]:
    """Return `NAME=VERSION` for a source package in `suite`, and its tarball's sum, as of today."""
    newest = next(iter(source_versions(name, suite, inputs)), None)
    if newest is None:
        raise UsageError(
            f"Debian {suite} has no source package `{name}`",
            hint=f"Give the source package's name, or a version from another suite: {name}=VERSION.",
        )
    endings = tuple(f".orig.tar.{ending}" for ending in ("xz", "gz", "bz2"))
    sums = (file["sha256"] for file in newest.get("Checksums-Sha256", ()) if file["name"].endswith(endings))
    return f"{name}={newest['Version']}", next(sums, None)


def urls_with_sum(sha256: str, inputs: Inputs) -> Iterator[str]:
    """Yield the URL of each source file in Debian that has this sum, whatever its package is called."""
    from debian.deb822 import Sources

    for suite in SUITES:
        for text in _paragraphs(index(suite, "source/Sources", inputs), f" {sha256} ".encode()):
            entry = Sources(text)
            names = (file["name"] for file in entry["Checksums-Sha256"] if file["sha256"] == sha256)
            yield from (f"{debian_mirror()}/{entry['Directory']}/{name}" for name in names)


def providers(suite: str, debian_arch: str, inputs: Inputs) -> dict[str, list[str]]:
    """Return, for each name that a dependency may give, the binary packages that satisfy it."""
    found: dict[str, list[str]] = {}
    text, package = index(suite, f"binary-{debian_arch}/Packages", inputs).decode(errors="replace"), ""
    for field, value in re.findall(r"\n(Package|Provides): (.*)", "\n" + text):
        if field == "Package":
            found.setdefault(package := value, []).insert(0, value)
        for provided in value.split(", ") if field == "Provides" else ():
            found.setdefault(provided.split()[0], []).append(package)
    return found


def copies_of(url: str, name: str, inputs: Inputs) -> list[str]:
    """Return `NAME=VERSION` of Debian's sources of the software at `url`, by home page or else by name."""
    parts = urlsplit(url)
    repository = "/".join(parts.path.split("/")[1:3]).removesuffix(".git")
    homepage = re.compile(
        rf"\nHomepage: \w+://{re.escape(parts.netloc)}/{re.escape(repository)}/?\n".encode(), re.I
    )
    found = []
    for suite in SUITES[:2]:
        text = b"\n\n" + index(suite, "source/Sources", inputs)
        starts = (text.rfind(b"\n\nPackage: ", 0, one.start()) + 11 for one in homepage.finditer(text))
        names = {text[start : text.index(b"\n", start)].decode() for start in starts}
        # Debian may keep an older major version under another name, with the same home page.
        own = (repository.rpartition("/")[2].lower(), name.lower())
        for one in sorted(names, key=lambda one: (one not in own, len(one), one)) or dict.fromkeys(own):
            found += [f"{one}={newest['Version']}" for newest in source_versions(one, suite, inputs)[:1]]
    return found


@dataclass(frozen=True)
class BinaryPackages:
    """A suite's packages for one architecture."""

    _index: bytes

    @classmethod
    def of(cls, suite: str, debian_arch: str, inputs: Inputs) -> "BinaryPackages":
        return cls(index(suite, f"binary-{debian_arch}/Packages", inputs))

    def _entry(self, name: str) -> str:
        return next(_paragraphs(self._index, f"\nPackage: {name}\n".encode()), b"").decode(errors="replace")

    def __contains__(self, name: str) -> bool:
        return bool(self._entry(name))

    def is_small(self, name: str, have: Set[str]) -> bool:
        """Return whether `name` adds a little to an image that has `have`, and so may be tried unasked."""
        size, names = 0, [name]
        for one in (one for one in names if one not in have):
            entry = self._entry(one)
            size += 1024 * int(next(iter(re.findall(r"\nInstalled-Size: (\d+)", entry)), 0))
            if size > _SMALL:
                return False
            listed = ", ".join(re.findall(r"\n(?:Pre-)?Depends: (.*)", entry))
            names += dict.fromkeys(n for n in re.findall(r"(?:^|, )([\w.+-]+)", listed) if n not in names)
        return size > 0
