"""A repository's commits, fetched with git: the forges' diff endpoints give up on large changes."""

import base64
import os
from collections.abc import Sequence, Set
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError, UsageError
from lab.forges.forge import Forge, Pull
from lab.forges.tokens import advice
from lab.forges.trust import HINT
from lab.results.model import PullRequest
from lab.system import process
from lab.system.digests import digest
from lab.system.files import walk

_SETTINGS = {
    "core.hooksPath": "/dev/null",
    "core.autocrlf": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "fetch.recurseSubmodules": "false",
    "commit.gpgSign": "false",
}
# The same heads then always merge to the same commit, and its build is found in the cache.
_MERGER = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "lab"), ("EMAIL", "lab@invalid"), ("DATE", "2000-01-01T00:00:00Z"))
}


class History:
    """A cached clone of a repository that has its commits, and fetches their files on demand."""

    def __init__(self, forge: Forge, cache: Cache) -> None:
        self._forge, self._cache = forge, cache
        self.url = f"{forge.repository.url}.git"
        self._key = digest(self.url)
        self._folder = cache.claim("histories", self._key)

    def _git(self, *words: str, check: bool = True, within: Path | None = None) -> process.Completed:
        settings, variables = dict(_SETTINGS), dict(_MERGER)
        if token := self._forge.token:
            login = base64.b64encode(f"{self._forge.git_user}:{token}".encode()).decode()
            settings[f"http.{self._forge.repository.root}/.extraHeader"] = f"Authorization: Basic {login}"
        # In the environment, the token is on no command line and in no file.
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(settings.items(), first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables |= {
            "GIT_CONFIG_COUNT": str(first + len(settings)),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_LFS_SKIP_SMUDGE": "1",
        }
        place = ["-C", str(within)] if within else [f"--git-dir={self._folder}"]
        command = ["git", *place, *words]
        return process.run(command, env=variables, timeout=3600, check=check, stop=self._cache.stop)

    def _fetch(self, *refs: str) -> process.Completed:
        with self._cache.locked(f"histories-{self._key}"):
            # A fetch that was killed leaves these, and nobody else is fetching.
            for lock in [*self._folder.glob("*.lock"), *self._folder.glob("refs/**/*.lock")]:
                lock.unlink()
            self._git("init", "-q", "--bare")
            self._git("config", "remote.origin.url", self.url)
            return self._git("fetch", "-q", "--no-tags", "--filter=tree:0", "origin", *refs, check=False)

    def _commit(self, name: str) -> str | None:
        return self._git("rev-parse", "-q", "--verify", f"{name}^{{commit}}", check=False).text or None

    def fetch(self, pull: Pull, pinned: str | None) -> tuple[str, str]:
        """Fetch `pull`. Return its head, or the `pinned` commit, and the commit that it is to go into."""
        address = pull.address
        own = f"refs/lab/{address.number}"
        # GitLab deletes a merge request's ref 14 days after it closes, but keeps the commit.
        tip = address.ref if pull.open else pull.head
        done = self._fetch(f"+{tip}:{own}/head", f"+{pull.into}:{own}/into")
        if done.status:
            hint = None if self._forge.token else f"It may need a token. {advice(address.repository)}"
            raise LabError(f"can't fetch {address.url}: {done.complaint}", hint=hint)
        wanted = pinned or pull.head
        # A forced push leaves the old head on no ref, and a forge's own ref can lag behind a push.
        if len(wanted) >= 40 and wanted != self._commit(f"{own}/head"):
            self._fetch(f"+{wanted}:{own}/{wanted}")
        head, into = self._commit(wanted), self._commit(f"{own}/into")
        if not head or not into:
            error = UsageError if pinned else LabError
            hint = "Give the commit's whole name." if len(wanted) < 40 else None
            raise error(f"{address.url} has no commit {wanted}", hint=hint)
        return head, into

    def merge_base(self, pull: Pull, head: str, into: str) -> str:
        base = self._git("merge-base", into, head, check=False).text
        if not base:
            raise UsageError(f"{pull.address.url} shares no history with the branch that it is to go into")
        return base

    def merge(self, commits: Sequence[str], names: Sequence[str]) -> str:
        """Merge `commits` and return the result. `names` stand for them in the error about a conflict."""
        merged = commits[0]
        for number, commit in enumerate(commits[1:], 1):
            common = self._git("merge-base", merged, commit, check=False).text
            if common in (merged, commit):
                merged = commit if common == merged else merged
                continue
            done = self._git("merge-tree", "--write-tree", "--name-only", merged, commit, check=False)
            tree, *files = done.text.partition("\n\n")[0].split("\n")
            if done.status == 1 and files:
                raise UsageError(
                    f"{names[number]} conflicts with {' and '.join(names[:number])} "
                    f"in {', '.join(files[:10])}",
                    hint="Rebase one on the other, or test them apart.",
                )
            if done.status:
                old = done.status == 129
                raise LabError(
                    f"can't merge {names[number]}: {'it takes git 2.38 or newer' if old else done.complaint}"
                )
            message = "Merge pull requests to test them together"
            merged = self._git("commit-tree", "-p", merged, "-p", commit, "-m", message, tree).text
        return merged

    def holds_own_commits(self, commit: str, pulls: Sequence[PullRequest]) -> bool:
        """Return whether the history of `commit` has any commit that one of these pull requests adds."""

        def inside(one: str, other: str) -> bool:
            return self._git("merge-base", "--is-ancestor", one, other, check=False).status == 0

        shared = ((self._git("merge-base", commit, pull.head, check=False).text, pull) for pull in pulls)
        return any(common and not inside(common, pull.base) for common, pull in shared)

    def files(self, commit: str, submodules: Set[str] | None) -> Path:
        """A folder with the commit's files, which must not be written to.

        `submodules` are the only addresses that it may fetch submodules from; None allows any.
        """

        def check_out(folder: Path) -> None:
            tree = folder / "tree"
            with self._cache.locked(f"histories-{self._key}"):
                self._git("worktree", "prune")
                self._git("worktree", "add", "-q", "--detach", str(tree), commit)
            (folder / "submodules").write_text("\n".join(self._fetch_submodules(tree, submodules)))
            for link in [entry.path for entry in walk(tree) if entry.name == ".git"]:
                os.unlink(link)

        entry = self._cache.entry("checkouts", commit, check_out)
        _allow(self.submodules(commit), submodules)
        return (entry / "tree").resolve()

    def submodules(self, commit: str) -> set[str]:
        """Return the URLs of the commit's submodules, at any depth. `files` must have been called for it."""
        return set((self._cache.claim("checkouts", commit) / "submodules").read_text().splitlines())

    def _fetch_submodules(self, tree: Path, allowed: Set[str] | None) -> list[str]:
        if not (tree / ".gitmodules").is_file():
            return []
        listing = self._git(
            "config", "-zf", ".gitmodules", "--get-regexp", r"\.url$", within=tree, check=False
        )
        urls = [entry.partition("\n")[2] for entry in listing.text.split("\0") if entry]
        _allow(set(urls), allowed)
        # The clone remembers a submodule's address from other commits.
        self._git("submodule", "-q", "sync", within=tree)
        self._git("submodule", "-q", "update", "--init", "--checkout", within=tree)
        for below in self._git("submodule", "-q", "foreach", "pwd", within=tree).text.splitlines():
            urls += self._fetch_submodules(Path(below), allowed)
        return urls


def _allow(urls: Set[str], allowed: Set[str] | None) -> None:
    """Refuse submodule URLs that are not `allowed`, since git would fetch them with the user's rights."""
    if allowed is not None and (new := sorted(urls - allowed)):
        raise UsageError(f"the pull request adds a submodule from {', '.join(new)}", hint=HINT)
