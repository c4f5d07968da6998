"""Find a piece of software in Debian, whatever it is called there."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from lab.config.mirrors import debian_mirror
from lab.logs.missing import Need
from lab.sources.contents import Contents
from lab.sources.debian import index
from lab.sources.fetch import Fetcher
from lab.sources.versions import distance, numbers, upstream
from lab.system.digests import digest

_FIELD = re.compile(rb"\n(Package|Source|Version|Homepage): (\S+)(?: \((\S+)\))?")
_FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "sourceforge.net")
_BINDING = re.compile(
    r"^(?:python3|ruby|node|r-cran|golang|librust|libghc|lua)-|-(?:doc|dbg|java|perl|ocaml\S*)$"
)


class _Binary(NamedTuple):
    source: str
    version: str
    site: str


@dataclass(frozen=True)
class Software:
    """The binary packages that hold one piece of software."""

    packages: tuple[str, ...]
    version: str


@dataclass(frozen=True)
class Catalogue:
    """The binary packages of one suite and architecture, as of this month."""

    fetcher: Fetcher
    suite: str
    arch: str
    """By Debian's name."""

    def version_of(self, package: str) -> str | None:
        return found.version if (found := self._binaries.get(package)) else None

    def find(self, name: str, version: str, sites: Iterable[str], files: Sequence[Need]) -> Software | None:
        """Return the source package that two of these agree on: name, site, files, and version.

        Any one of them alone is often another program's too.
        """
        plain = name.lower().replace("_", "-")
        stem = plain.removeprefix("lib")
        owners = [self._contents.packages_with(file) for file in files]
        by_name = {plain, stem, f"lib{stem}"} & self._sources.keys()
        by_name |= self._sources_of((plain, f"{plain}-dev", f"lib{stem}-dev"))
        by_site = {source for site in map(_site, sites) for source in self._by_site.get(site, ())}
        counts = [self._sources_of(packages) for packages in owners]
        by_files = {
            one
            for found in counts
            for one in found
            if 2 * sum(one in other for other in counts) >= len(counts)
        }

        def signs(source: str) -> int:
            has_name = source in by_name or (source in by_site and stem in source)
            # Many versions start with 1 or 2, so beside a name alone the minor version must agree too.
            depth = 1 if source in by_files else 2
            is_near = numbers(self._version(source))[:depth] == numbers(version)[:depth]
            is_near &= has_name or source in by_files  # One site may have many projects.
            return has_name + (source in by_site) + (source in by_files) + is_near

        candidates = sorted(one for one in by_name | by_site | by_files if signs(one) >= 2)
        for source in sorted(
            candidates, key=lambda one: (-signs(one), distance(version, self._version(one)), len(one))
        ):
            if packages := self._packages(source, stem, owners):
                return Software(packages, self._version(source))
        return None

    def _packages(self, source: str, stem: str, owners: list[list[str]]) -> tuple[str, ...]:
        """Return the packages of `source` that have the files, or else its library and its programs."""
        own = [name for name in self._sources[source] if not _BINDING.search(name)]
        chosen = [
            found for packages in owners if (found := next((one for one in packages if one in own), None))
        ]
        if not any(name.endswith("-dev") for name in chosen):
            chosen += sorted(
                (name for name in own if name.endswith("-dev")),
                key=lambda name: (stem not in name, len(name)),
            )[:1]
        usual = {
            start + end for start in (stem, source, f"lib{stem}") for end in ("", "-bin", "-tools", "-utils")
        }
        return tuple(
            dict.fromkeys((*chosen, *(name for name in own if name in usual and (not owners or not chosen))))
        )

    def _version(self, source: str) -> str:
        return self._binaries[self._sources[source][0]].version

    def _sources_of(self, packages: Iterable[str]) -> set[str]:
        return {self._binaries[name].source for name in packages if name in self._binaries}

    @cached_property
    def _contents(self) -> Contents:
        return Contents(self.fetcher, self.suite, self.arch)

    @cached_property
    def _binaries(self) -> dict[str, _Binary]:
        key = digest("catalogue", debian_mirror(), self.suite, self.arch, time.strftime("%Y-%m"))
        file = self.fetcher.inputs.index(key, self._abridge, f"Debian's software for {self.arch}")
        listed = json.loads(file.read_bytes())
        return {name: _Binary(*fields) for name, fields in listed.items()}

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, binary in self._binaries.items():
            found[binary.source].append(name)
        return dict(found)

    @cached_property
    def _by_site(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for binary in self._binaries.values():
            if binary.site:
                found[binary.site].add(binary.source)
        return dict(found)

    def _abridge(self, file: Path) -> None:
        listed = {}
        for paragraph in index(self.suite, f"binary-{self.arch}/Packages", self.fetcher.inputs).split(
            b"\n\n"
        ):
            fields = {
                key.decode(): value.decode(errors="replace")
                for key, value, _ in _FIELD.findall(b"\n" + paragraph)
            }
            if name := fields.get("Package"):
                version = upstream(fields.get("Version", ""))
                listed[name] = (fields.get("Source", name), version, _site(fields.get("Homepage", "")))
        file.write_text(json.dumps(listed))


def _site(url: str) -> str:
    """Return what tells a project's address from others': its host, and on a forge its path there."""
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return ""
    host = parts.netloc.removeprefix("www.")
    return "/".join([host, *parts.path.split("/")[1:3]]).removesuffix(".git") if host in _FORGES else host
