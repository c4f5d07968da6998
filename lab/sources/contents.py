"""Which Debian package has a header, a library or a program, from the archive's Contents indexes."""

import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from lab.config.mirrors import debian_mirror
from lab.errors import LabError
from lab.logs.missing import Need, What
from lab.sources.download import download
from lab.sources.fetch import Fetcher
from lab.system.digests import digest

LOCALES = "locales-all"
_LIB = r"usr/lib/(?:[\w-]+-linux-gnu\w*/)?"
_PYTHON = "usr/lib/python3/dist-packages/"
_PLACES: dict[What, str] = {
    "header": r"usr/include/(?:[\w-]+-linux-gnu\w*/)?{}",
    "library": _LIB + r"lib{}\.(?:so|a)",
    "program": r"usr/bin/{}",
    "pkg-config module": rf"(?:{_LIB}|usr/share/)pkgconfig/{{}}\.pc",
    "CMake package": r"usr/(?:lib|share)/\S*/{}(?:Config|-config)\.cmake",
    "macro": r"usr/share/aclocal/{}\.m4",
    "Python module": _PYTHON + r"{}(?:/__init__\.py|\.py|\.\S+\.so)",
}
_WANTED = re.compile(
    rf"\n(usr/include/(?:[^/\s]+/){{0,3}}[^/\s]+|usr/bin/\S+|{_LIB}lib[^/\s]+\.(?:so|a)"
    rf"|{_PYTHON}[^/\s]+(?:/__init__\.py|-info/(?:METADATA|PKG-INFO))?"
    r"|usr/(?:lib/|share/(?!doc/|icons/))\S+\.(?:pc|cmake|m4)) +(\S+)(?=\n)".encode()
)
# What the indexes can't tell: CMake's own Find modules, and files that are links made at installation.
_KNOWN = {
    "asan": "libasan8",
    "blas": "libblas-dev",
    "bison": "bison",
    "boost": "libboost-dev",
    "bzip2": "libbz2-dev",
    "cblas.h": "libblas-dev",
    "clang_rt": "libclang-rt-dev",
    "curl": "libcurl4-openssl-dev",
    "fftw": "libfftw3-dev",
    "flex": "flex",
    "hdf5": "libhdf5-dev",
    "jpeg": "libjpeg-dev",
    "lapack": "liblapack-dev",
    "lsan": "liblsan0",
    "mpi": "libopenmpi-dev",
    "mpi.h": "libopenmpi-dev",
    "openblas": "libopenblas-dev",
    "png": "libpng-dev",
    "tsan": "libtsan2",
    "ubsan": "libubsan1",
}
_KNOWN_PROGRAMS = {"lex": "flex", "mpicc": "libopenmpi-dev", "python": "python-is-python3", "yacc": "bison"}
# Build systems look for a dependency in several ways, whichever they call it.
_ALSO: dict[What, tuple[What, ...]] = {
    "CMake package": ("pkg-config module", "library", "program"),
    "pkg-config module": ("CMake package",),
}


@dataclass(frozen=True)
class Contents:
    """The files of one Debian suite for one architecture. The indexes are fetched once, when first needed."""

    fetcher: Fetcher
    suite: str
    arch: str
    """By Debian's name."""

    def packages_with(self, need: Need) -> list[str]:
        """Return the packages that provide `need`, likeliest first. Raises LabError without the indexes."""
        name = need.name.lower()
        if need.what == "locale":
            return [LOCALES]
        known = _KNOWN_PROGRAMS if need.what == "program" else _KNOWN
        if name in known and need.what != "Python module":
            return [known[name]]
        for what in (need.what, *_ALSO.get(need.what, ())):
            exact = what == need.what and what not in ("CMake package", "macro")
            place = re.compile(_PLACES[what].format(re.escape(need.name)), 0 if exact else re.IGNORECASE)
            if found := {one for path, owners in self._with(name) if place.fullmatch(path) for one in owners}:
                return sorted(found, key=lambda one: (name.partition(".")[0] not in one, len(one), one))
        return []

    def is_of_one_abi(self, need: Need) -> bool:
        """Return whether `need` is a header that each architecture has in a folder of its own."""
        paths = (path for path, _ in self._with(need.name.lower())) if need.what == "header" else ()
        return any(
            re.fullmatch(rf"usr/include/[\w-]+-linux-gnu\w*/{re.escape(need.name)}", one) for one in paths
        )

    def distribution_of(self, package: str) -> str | None:
        """Return the name on PyPI of what a Debian `package` holds."""
        pattern = re.compile(rf"{_PYTHON}([^/-]+)(?:-[^/]+)?\.(?:dist|egg)-info(?:/.*)?")
        paths = (path for path, owners in self._with(f"/{package}\n") if package in owners)
        return next((found[1] for path in paths if (found := pattern.fullmatch(path))), None)

    def _with(self, word: str) -> Iterator[tuple[str, list[str]]]:
        """Yield the path and packages of each line that holds the lower-case `word`."""
        text, lower = self._index
        end = 0
        while (at := lower.find(word.encode(), end)) >= 0:
            start, end = text.rfind(b"\n", 0, at) + 1, text.index(b"\n", at)
            path, owners = text[start:end].decode(errors="replace").split(" ")
            yield path, [owner.rpartition("/")[2] for owner in owners.split(",")]

    @cached_property
    def _index(self) -> tuple[bytes, bytes]:
        inputs, text = self.fetcher.inputs, b""
        for arch in (self.arch, "all"):
            url = f"{debian_mirror()}/dists/{self.suite}/main/Contents-{arch}.gz"
            key = digest(url, _WANTED.pattern.decode())
            if not self.fetcher.dry or inputs.cache.find("indexes", key):
                about = f"Debian's list of files for {arch}"
                text += inputs.index(key, partial(self._abridge, url), about).read_bytes()
        return text, text.lower()

    def _abridge(self, url: str, file: Path) -> None:
        inputs = self.fetcher.inputs
        with self.fetcher.progress.doing(f"fetch Debian's list of files, {url.rpartition('/')[2]} (once)"):
            whole = inputs.verified(download(url, None, inputs))
            try:
                with gzip.open(whole) as index, file.open("wb") as out:
                    while block := index.read(1 << 22) + index.readline():
                        out.writelines(b"%s %s\n" % found for found in _WANTED.findall(b"\n" + block))
            except (gzip.BadGzipFile, EOFError) as error:
                raise LabError(f"Debian's list of files is damaged: {error}") from None
