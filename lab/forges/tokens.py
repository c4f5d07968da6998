"""Find the user's token for a forge. A token goes only to the forge that it is meant for."""

import os
import shutil
from urllib.parse import urlsplit

from lab.errors import UsageError
from lab.forges.address import Repository, gitlab_roots, named_root
from lab.system import process

_GITHUB = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GITLAB = ("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN")


def _variables(repository: Repository) -> tuple[str, ...]:
    """Return the variables that may hold this forge's token: none for a host that the user has not named."""
    root = repository.root
    local = _is_local(root)
    if repository.kind == "gitlab":
        return _GITLAB if local or root in (gitlab_roots() or ["https://gitlab.com"]) else ()
    if root == "https://github.com":
        # In a workflow on an Enterprise server, these hold that server's token.
        return _GITHUB if named_root("GITHUB_SERVER_URL") in ([], [root]) else ()
    if local or root in named_root("GITHUB_SERVER_URL"):
        return _ENTERPRISE + _GITHUB
    if root in named_root("GH_HOST"):
        return _GITHUB if root.endswith(".ghe.com") else _ENTERPRISE
    return ()


def _is_local(root: str) -> bool:
    return urlsplit(root).hostname in ("localhost", "127.0.0.1", "::1")


def find_token(repository: Repository) -> str | None:
    if repository.root.startswith("http://") and not _is_local(repository.root):
        return None
    for name in _variables(repository):
        if token := os.environ.get(name, "").strip():
            if not (token.isascii() and token.isprintable()) or " " in token:
                raise UsageError(f"${name} does not hold a token: it has spaces or other stray characters")
            return token
    if repository.kind == "github" and shutil.which("gh"):
        # `gh` would hand out these variables for any host at all.
        blank = dict.fromkeys(_GITHUB + _ENTERPRISE, "")
        done = process.run(
            ["gh", "auth", "token", "--hostname", repository.host], env=blank, timeout=30, check=False
        )
        return (done.text or None) if done.status == 0 else None
    return None


def advice(repository: Repository) -> str:
    """How to give a token for this forge."""
    if repository.root.startswith("http://") and not _is_local(repository.root):
        return "A token is never sent without encryption: use the forge's https address."
    if repository.kind == "gitlab":
        host = "" if _variables(repository) else f"GITLAB_HOST={repository.host}, and "
        return f"Set {host}GITLAB_TOKEN to a token with the `api` scope."
    if repository.host == "github.com":
        return "Set GITHUB_TOKEN, or run `gh auth login`."
    variable = "GH_TOKEN" if repository.host.endswith(".ghe.com") else "GH_ENTERPRISE_TOKEN"
    return (
        f"Set GH_HOST={repository.host} and {variable}, or run `gh auth login --hostname {repository.host}`."
    )
