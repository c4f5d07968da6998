"""One commit of a git repository, as an archive."""

import re
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.sources import archive
from lab.sources.download import without_password
from lab.sources.inputs import Inputs
from lab.system import process
from lab.system.digests import digest
from lab.system.files import walk

_SETTINGS = (
    "core.autocrlf=false",
    "core.hooksPath=/dev/null",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)


def _git(cache: Cache, *arguments: str | Path, check: bool = True) -> process.Completed:
    options = [word for setting in _SETTINGS for word in ("-c", setting)]
    done = process.run(
        ["git", *options, *arguments],
        env={"GIT_TERMINAL_PROMPT": "0"},
        timeout=7200,
        check=False,
        stop=cache.stop,
    )
    if check and done.status:
        raise LabError(without_password(" ".join(done.complaint.splitlines()[:2])))
    return done


def is_commit(ref: str | None) -> bool:
    return bool(ref and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref))


def find_commit(url: str, ref: str | None, cache: Cache) -> str:
    """Return the commit that `ref` names. The server is asked each time, since a branch moves."""
    ref = ref or "HEAD"
    if is_commit(ref):
        return ref
    listing = _git(cache, "ls-remote", "--", url, ref, f"{ref}^{{}}").text
    commits = {name: commit for commit, name in (line.split("\t") for line in listing.splitlines())}
    for name in (
        f"{ref}^{{}}",
        ref,
        f"refs/tags/{ref}^{{}}",
        f"refs/tags/{ref}",
        f"refs/heads/{ref}",
        f"refs/{ref}",
    ):
        if name in commits:
            return commits[name]
    if re.fullmatch(r"[0-9a-f]{6,}", ref):
        with cache.scratch() as folder:
            _git(cache, "clone", "-q", "--bare", "--filter=tree:0", "--", url, folder)
            if commit := _git(
                cache, "-C", folder, "rev-parse", "-q", "--verify", f"{ref}^{{commit}}", check=False
            ).text:
                return commit
    raise LabError(f"{without_password(url)} has no branch, tag or commit `{ref}`")


def commit_key(commit: str) -> str:
    return digest("git", commit)


def fetch_commit(url: str, commit: str, inputs: Inputs) -> str:
    """Return the sum of an archive of a checkout. `git archive` would leave out submodules."""
    cache = inputs.cache

    def make(file: Path) -> None:
        tree = file.with_name("tree")
        _git(cache, "init", "-q", tree)
        _git(cache, "-C", tree, "remote", "add", "--", "origin", url)
        if _git(cache, "-C", tree, "fetch", "-q", "--depth=1", "origin", commit, check=False).status:
            # Older servers give only what a branch or a tag points to.
            _git(cache, "-C", tree, "fetch", "-q", "--tags", "origin")
        _git(cache, "-C", tree, "checkout", "-q", "--detach", commit)
        if (tree / ".gitmodules").exists():
            _git(cache, "-C", tree, "submodule", "-q", "update", "--init", "--recursive")
        names = (Path(entry.path).relative_to(tree) for entry in walk(tree))
        archive.pack(tree, (str(name) for name in names if ".git" not in name.parts), file)

    return inputs.derive(commit_key(commit), make, f"the commit {commit[:12]}")
