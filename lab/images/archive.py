"""Debian's essential packages, straight from a mirror, for a machine that has no mmdebstrap.

As in apt, a signature vouches for the release file, that for the package list, and that for each package.
"""

import hashlib
import io
import lzma
import re
import ssl
from pathlib import Path

import httpx
from debian.arfile import ArFile
from debian.deb822 import Packages, PkgRelation, Release

from lab.cache.store import Cache
from lab.config import mirrors
from lab.errors import Interrupted, LabError
from lab.runtimes import tarballs
from lab.runtimes.flatten import flatten
from lab.system import process
from lab.system.files import link, remove

_HINT = "LAB_DEBIAN_MIRROR chooses another mirror."
_TRIES = 3


class Mirror:
    """One suite of a Debian mirror. It returns only files that Debian has signed for."""

    def __init__(self, address: str, suite: str, client: httpx.Client, cache: Cache) -> None:
        self._address = address.rstrip("/")
        self._title = re.sub(r"//[^/]*@", "//", self._address)
        self._suite = suite
        self._client = client
        self._cache = cache

    def essentials(self, debian_arch: str) -> dict[str, Packages]:
        name = f"main/binary-{debian_arch}/Packages.xz"
        sums = {file["name"]: file["sha256"] for file in self._release()["SHA256"]}
        if name not in sums:
            raise LabError(f"Debian {self._suite} has no packages for {debian_arch}")
        return _needed(lzma.decompress(self.file(f"dists/{self._suite}/{name}", sums[name])).decode())

    def file(self, name: str, sha256: str) -> bytes:
        if hashlib.sha256(data := self._get(name)).hexdigest() != sha256:
            raise LabError(f"{self._title}/{name} is not the file that Debian signed for", hint=_HINT)
        return data

    def _release(self) -> Release:
        name = f"dists/{self._suite}/InRelease"
        with self._cache.scratch() as folder:
            (folder / "keys.gpg").write_bytes(mirrors.debian_keys())
            argv = ["gpgv", f"--homedir={folder}", "--keyring=keys.gpg", "--status-fd=1", "--output=text"]
            done = process.run(argv, cwd=folder, stdin=self._get(name), check=False)
            # Its exit status won't do: Debian signs with several keys, and one that is known is enough.
            verdicts = set(re.findall(r"^\[GNUPG:\] (\w+)", done.text, re.MULTILINE))
            if "GOODSIG" not in verdicts or verdicts & {"BADSIG", "ERROR"}:
                raise LabError(f"{self._title}/{name} is not signed by Debian:\n{done.complaint}", hint=_HINT)
            release = Release((folder / "text").read_text())
        if self._suite not in (release.get("Codename"), release.get("Suite")):
            raise LabError(f"{self._title}/{name} is of {release.get('Codename')}", hint=_HINT)
        return release

    def _get(self, name: str) -> bytes:
        for _ in range(_TRIES):
            if self._cache.stop.is_set():
                raise Interrupted
            try:
                answer = self._client.get(f"{self._address}/{name}")
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                reason = str(error)
                continue
            if answer.is_success:
                return answer.content
            reason = f"the server answered {answer.status_code}"
        raise LabError(f"can't get {self._title}/{name}: {reason}", hint=_HINT)


def _needed(listing: str) -> dict[str, Packages]:
    """Return the essential packages in `listing`, apt, and all that they depend on."""
    # Parsing all of the list's 70,000 paragraphs would take many seconds.
    texts = {text.split(maxsplit=2)[1]: text for text in listing.strip().split("\n\n")}
    pending = ["apt", "mawk", *(name for name, text in texts.items() if "\nEssential: yes" in text)]
    found: dict[str, Packages] = {}
    while pending:
        if (name := pending.pop()) not in found:
            package = found[name] = Packages(texts[name])
            needs = ", ".join(filter(None, (package.get("Pre-Depends"), package.get("Depends"))))
            for choices in PkgRelation.parse_relations(needs) if needs else ():
                # A name that is not listed is virtual, as awk is. usrmerge would bring Perl, to do nothing.
                names = [one["name"] for one in choices if one["name"] in texts and one["name"] != "usrmerge"]
                pending += names[:1]
    return found


def unpack_essentials(
    address: str, suite: str, debian_arch: str, root: Path, debs: Path, cache: Cache
) -> None:
    """Unpack the essential packages into `root`, running no scripts, and leave them in `debs` for dpkg."""
    trust = ssl.create_default_context(cafile=mirrors.certificates())
    proxy = mirrors.apt_proxy(address)
    with httpx.Client(verify=trust, proxy=proxy, follow_redirects=True, timeout=60) as client:
        mirror = Mirror(address, suite, client, cache)
        for name, package in mirror.essentials(debian_arch).items():
            data = mirror.file(package["Filename"], package["SHA256"])
            (debs / f"{name}.deb").write_bytes(data)
            (files,) = (part for part in ArFile(fileobj=io.BytesIO(data)) if part.name.startswith("data.tar"))
            tarballs.unpack(io.BytesIO(files.read()), root)
    # Before Debian 13, packages leave it to the installer to merge these into /usr.
    for path in (root / name for name in ("bin", "sbin", "lib", "lib64")):
        if path.is_dir() and not path.is_symlink():
            (root / "usr" / path.name).mkdir(exist_ok=True)
            flatten([path], root / "usr" / path.name, link)
            remove(path)
            path.symlink_to(f"usr/{path.name}")
