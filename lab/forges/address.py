"""The web addresses of repositories and pull requests."""

import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from lab.errors import UsageError

ForgeKind = Literal["github", "gitlab"]

_NAME = r"(?!\.\.?(?:/|$))[\w.-]+"
_PULLS: dict[ForgeKind, re.Pattern[str]] = {
    "gitlab": re.compile(rf"/((?:{_NAME}/)+?{_NAME})(?:/-)?/merge_requests/(\d+)(?:[/.].*)?", re.ASCII),
    "github": re.compile(rf"/({_NAME}/{_NAME})/pull/(\d+)(?:[/.].*)?", re.ASCII),
}
_EXAMPLES = "https://github.com/OWNER/REPO/pull/1 or https://gitlab.com/GROUP/PROJECT/-/merge_requests/1"


@dataclass(frozen=True)
class Repository:
    """A repository on GitHub or GitLab."""

    kind: ForgeKind
    root: str
    """The forge's own address, such as `https://github.com`."""
    path: str

    @property
    def url(self) -> str:
        return f"{self.root}/{self.path}"

    @property
    def host(self) -> str:
        return urlsplit(self.root).netloc

    def pull(self, number: int) -> "Address":
        return Address(self, number)

    def is_at(self, remote: str) -> bool:
        """Whether a git remote, in any of its spellings, or the URL of an archive is in this repository."""
        found = re.match(r"(?:\w+://)?(?:[^/@]*@)?([^/:]+)(?::\d+(?=/))?[:/]+(.*)", remote.lower())
        if not found or found[1] != urlsplit(self.root).hostname:
            return False
        prefix = re.escape(urlsplit(self.root).path.lstrip("/"))
        return bool(
            re.fullmatch(rf"(?:{prefix}/)?{re.escape(self.path.lower())}(?:\.git)?(?:/.*)?", found[2])
        )


@dataclass(frozen=True)
class Address:
    """The address of one pull request: its repository and its number."""

    repository: Repository
    number: int

    @property
    def url(self) -> str:
        middle = "pull" if self.repository.kind == "github" else "-/merge_requests"
        return f"{self.repository.url}/{middle}/{self.number}"

    @property
    def short(self) -> str:
        return f"{self.repository.path}{'#' if self.repository.kind == 'github' else '!'}{self.number}"

    @property
    def ref(self) -> str:
        return f"refs/{'pull' if self.repository.kind == 'github' else 'merge-requests'}/{self.number}/head"


def named_root(*variables: str) -> list[str]:
    """Return the root URLs of the forges that these environment variables name, by host or by URL."""
    values = [value.strip().rstrip("/") for name in variables if (value := os.environ.get(name))]
    return [(value if "://" in value else f"https://{value}").lower() for value in values]


def gitlab_roots() -> list[str]:
    return named_root("GITLAB_HOST", "CI_SERVER_URL")


def _split(url: str) -> tuple[str, str]:
    """Split `url` into the forge's root, without any password, and the path below that."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"https://{url.strip()}")
        _ = parts.port
    except ValueError:
        return "", ""
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return "", ""
    host = parts.netloc.rpartition("@")[2].lower()
    root = "https://github.com" if host in ("github.com", "www.github.com") else f"{parts.scheme}://{host}"
    # GitLab can be installed below a path, which only its variables can tell from a group.
    for named in gitlab_roots():
        if (root + parts.path).lower().startswith(named + "/"):
            return named, (root + parts.path)[len(named) :]
    return root, parts.path


def _without_password(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@", "", url)


def parse_pull(url: str) -> Address:
    root, path = _split(url)
    for kind, shape in _PULLS.items():
        if found := shape.fullmatch(path):
            return Repository(kind, root, found[1]).pull(int(found[2]))
    raise UsageError(
        f"`{_without_password(url)}` is not the address of a pull request", hint=f"Give one like {_EXAMPLES}."
    )


def parse_repository(url: str, kind: ForgeKind | None) -> Repository:
    root, path = _split(url)
    path = path.strip("/").removesuffix(".git")
    kind = kind or ("gitlab" if "gitlab" in root or root in gitlab_roots() else "github")
    if not re.fullmatch(rf"{_NAME}(?:/{_NAME}){'' if kind == 'github' else '+'}", path, re.ASCII):
        raise UsageError(
            f"`{_without_password(url)}` is not the address of a repository",
            hint="Give one like https://github.com/OWNER/REPO; for your own GitLab, add `--forge gitlab`.",
        )
    return Repository(kind, root, path)
