"""Find a project's releases and files on PyPI, or on the mirror that pip is set to use."""

import html
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urljoin

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from lab.config.mirrors import download_environment
from lab.sources.download import NotFound, download, without_password
from lab.sources.inputs import Inputs
from lab.system.digests import digest

_LINK = re.compile(r'href="([^"#]*/([^"#/]+))#sha256=([0-9a-f]{64})"')


_ANCHOR = re.compile(r"<a ([^>]*)>\s*([^<]*?)\s*</a>")
_NEWEST_GLIBC = 36
"""Debian 12's."""


@dataclass(frozen=True)
class Releases:
    """The versions of one project, as a certain Python on a certain architecture finds them."""

    all: list[str]
    wheels: list[str]
    sdists: list[str]


def wheel_platforms(arch: str) -> list[str]:
    """Return the platform tags of the wheels that run in the lab's images."""
    numbered = (f"manylinux_2_{minor}" for minor in range(_NEWEST_GLIBC, 4, -1))
    return [f"{tag}_{arch}" for tag in (*numbered, "manylinux2014", "manylinux2010", "manylinux1")]


def releases(project: str, python: str, arch: str, inputs: Inputs) -> Releases:
    """Return what PyPI has of `project` this month. A project that it lacks has no versions."""
    page, found = _page(project), Releases([], [], [])

    def list_files(file: Path) -> None:
        try:
            text = inputs.verified(download(page, None, inputs)).read_text(errors="replace")
        except NotFound:
            text = ""
        links = (
            (name, re.search(r'data-requires-python="([^"]*)"', tag)) for tag, name in _ANCHOR.findall(text)
        )
        kept = ((name, needs) for name, needs in links if not re.search("macosx|-win|musllinux|-pp\\d", name))
        file.write_text(
            json.dumps([(name, html.unescape(needs[1]) if needs else "") for name, needs in kept])
        )

    listed = inputs.verified(inputs.derive(digest("files", page, time.strftime("%Y-%m")), list_files))
    for name, needs in json.loads(listed.read_bytes()):
        with suppress(ValueError):
            if name.endswith(".whl"):
                _, version, _, tags = parse_wheel_filename(name)
                kind = found.wheels if tags & _tags(python, arch) else []
            else:
                version, kind = parse_sdist_filename(name)[1], found.sdists
            found.all.append(str(version))
            if kind is not found.wheels or _allows(needs, python):
                kind.append(str(version))
    return found


@cache
def _allows(requires_python: str, python: str) -> bool:
    return SpecifierSet(requires_python).contains(f"{python}.99") or python in SpecifierSet(requires_python)


@cache
def _tags(python: str, arch: str) -> frozenset[Tag]:
    version, platforms = tuple(map(int, python.split("."))), wheel_platforms(arch)
    name = f"cp{python.replace('.', '')}"
    own = cpython_tags(version, [name + "m" * (version < (3, 8))], platforms)
    return frozenset((*own, *compatible_tags(version, name, platforms)))


def _page(project: str) -> str:
    index = download_environment().get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")
    return f"{index}/{canonicalize_name(project)}/"


def find_on_pypi(project: str, filename: str, inputs: Inputs) -> tuple[str, str]:
    """Return the URL and the sum of one of a project's files. The answer is cached for good."""
    page = _page(project)

    def look_up(file: Path) -> None:
        text = inputs.verified(download(page, None, inputs)).read_text(errors="replace")
        for link, name, sha256 in _LINK.findall(text):
            # Newer releases are named with underscores and in lower case.
            if canonicalize_name(unquote(name)) == canonicalize_name(filename):
                file.write_text(f"{html.unescape(link)} {sha256}")
                return
        raise NotFound(f"{without_password(page)} has no {filename}")

    link, sha256 = inputs.verified(inputs.derive(digest(page, filename), look_up)).read_text().split()
    return urljoin(page, link), sha256
