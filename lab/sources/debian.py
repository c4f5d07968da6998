"""Upstream releases, from Debian's copies of them."""

import lzma
import time
from pathlib import Path

from lab.config.mirrors import debian_mirror
from lab.errors import LabError, UsageError
from lab.sources.download import NotFound, download, without_password
from lab.sources.inputs import Inputs
from lab.system.digests import digest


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


def current_version(name: str, suite: str, inputs: Inputs) -> tuple[str, str | None]:
    """Return `NAME=VERSION` for a source package in `suite`, and its tarball's sum, as of today."""
    from debian.deb822 import Sources
    from debian.debian_support import Version

    url, today = f"{debian_mirror()}/dists/{suite}/main/source/Sources.xz", time.strftime("%F")

    def look_up(file: Path) -> None:
        index = lzma.decompress(inputs.verified(download(url, None, inputs)).read_bytes())
        file.write_bytes(
            b"\n\n".join(p for p in index.split(b"\n\n") if p.startswith(f"Package: {name}\n".encode()))
        )

    text = inputs.verified(inputs.derive(digest(url, today, name), look_up)).read_text(errors="replace")
    # A suite also keeps old versions that other packages were built with.
    newest = max(
        Sources.iter_paragraphs(text, use_apt_pkg=False), key=lambda p: Version(p["Version"]), default=None
    )
    if newest is None:
        raise UsageError(
            f"Debian {suite} has no source package `{name}`",
            hint=f"Give the source package's name, or a version from another suite: {name}=VERSION.",
        )
    endings = tuple(f".orig.tar.{ending}" for ending in ("xz", "gz", "bz2"))
    sums = (file["sha256"] for file in newest.get("Checksums-Sha256", ()) if file["name"].endswith(endings))
    return f"{name}={newest['Version']}", next(sums, None)
