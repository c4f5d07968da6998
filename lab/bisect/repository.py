"""A source's git history, and the source as each commit has it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from lab.bisect.start import Start
from lab.errors import LabError, UsageError, unknown
from lab.scenario.model import Change
from lab.sources import git, trees
from lab.sources.checkout import Checkout
from lab.sources.download import without_password
from lab.sources.pinned import Pinned
from lab.spec.resolve import with_both
from lab.system import process
from lab.system.digests import digest

_GIT = (
    "git",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "log.showSignature=false",
)


def changed_commits(start: Start) -> list[str]:
    """Return the sources that are at another commit on the failing side than on base."""
    before = start.base.sources if start.base else {}
    commits = ((name, _commit(one), _commit(before.get(name))) for name, one in start.side.sources.items())
    return [name for name, new, old in commits if new and old and new != old]


def is_plain_commit(start: Start, name: str, source: Pinned) -> bool:
    """Return whether `source` is a commit, with no edit or patch but those that every commit gets."""
    own = start.side.scenario.sources[name].patches
    return git.is_commit(source.commit) and len(source.patches) == len(own)


def _commit(source: Pinned | None) -> str | None:
    return source.commit.removesuffix("-dirty") if source and source.commit else None


@dataclass
class Repository:
    """The repository of the source that a search is over, and the commits at the search's ends."""

    start: Start
    source: str
    url: str
    """A folder, if it is on this machine."""
    below: Path = field(default_factory=Path)
    """Where the source is in it."""
    good: str = ""
    bad: str = ""

    @classmethod
    def of(cls, start: Start) -> "Repository":
        """Find the source that `--good` and `--bad` or the two sides mean. It asks no server."""
        sources, question = start.side.sources, start.question
        given = [text.rpartition("=")[0] for text in (question.good, question.bad) if text]
        for name in filter(None, given):
            if name not in sources:
                raise UsageError(f"--good or --bad: {unknown('source', name, sources)}")
        in_git = [name for name in sources if _locate(start, name)]
        upstream = [name for name in in_git if sources[name].commit]
        names = {*filter(None, given)} or set(start.checkouts or changed_commits(start) or upstream or in_git)
        if len(names) > 1:
            choices = " or ".join(f"--good {name}=REF" for name in sorted(names))
            raise UsageError(f"say which source's commits to search: {choices}")
        name = next(iter(names), next(iter(sources), "NAME"))
        if not names or not (place := _locate(start, name)):
            raise UsageError(
                f"can't find a git repository for the source `{name}`",
                hint=f"Name a clone of it with --source {name}=PATH.",
            )
        repository = cls(start, name, *place)
        repository.good = question.good or _commit((start.base or start.side).sources.get(name)) or ""
        repository.bad = question.bad or _commit(sources[name]) or "HEAD"
        if not repository.good or (repository.good == repository.bad and not question.good):
            raise UsageError(
                f"the run has no older commit of `{name}` that passes", hint="Name one with --good REF."
            )
        repository.good, repository.bad = (
            repository._resolve(option, ref.rpartition("=")[2])
            for option, ref in (("--good", repository.good), ("--bad", repository.bad))
        )
        return repository

    def parents(self) -> dict[str, list[str]]:
        """Return the commits that only the bad end has, oldest first, with their parents."""
        listing = self._git("rev-list", "--topo-order", "--reverse", "--parents", self.bad, f"^{self.good}")
        parents = {commit: own for commit, *own in map(str.split, listing.text.splitlines())}
        if not parents:
            raise UsageError(
                f"the good commit {self.good[:12]} is not older than the bad one, {self.bad[:12]}",
                hint="Check --good and --bad.",
            )
        if not all(parents.values()) and self._git("rev-parse", "--is-shallow-repository").text == "true":
            raise UsageError(f"{self.url} is a shallow clone", hint="Run `git fetch --unshallow` there.")
        return parents

    def changed_files(self) -> dict[str, list[str]]:
        """Return the files that each commit but a merge changes, by their paths in the source."""
        options = ("-z", "--format=%x00%H", "--name-only", "--no-renames", "--no-relative", "--no-merges")
        listing = os.fsdecode(self._git("log", *options, self.bad, f"^{self.good}", "--").stdout)
        entries = (entry.strip("\0").replace("\0\n", "\0").split("\0") for entry in listing.split("\0\0"))
        return {commit: [name.removeprefix(f"{self.below}/") for name in names] for commit, *names in entries}

    def subject(self, commit: str) -> str:
        return self._git("log", "-1", "--format=%s", commit).stdout.decode(errors="replace").strip()

    def pin(self, commit: str) -> Pinned:
        """Return the source at `commit`, with the scenario's patches. Raises UsageError if they don't fit."""
        start, name, fetcher = self.start, self.source, self.start.fetcher
        for side in start.spec.sides:
            one = side.sources.get(name)
            # A working tree can hold what `git status` does not show, and its commit would get the blame.
            if one and one.commit == commit and is_plain_commit(start, name, one) and not one.is_local:
                return one
        if start.results.pulls and (own := self._submodules(commit)):
            # Git would fetch them with the user's rights, and the run has checked only those of its sides.
            checked = (one.commit for side in start.spec.sides if (one := side.sources.get(name)))
            if own not in (self._submodules(one) for one in checked if one and git.is_commit(one)):
                raise UsageError("its submodules are not those of either side of the pull request")
        sha256 = git.fetch_commit(self.url, commit, fetcher.inputs)
        url = without_password(self.url)
        source = Pinned(origin=f"{url} {commit[:12]}", repository=url, sha256=sha256, commit=commit)
        if self.below.parts:
            tree = trees.layer(name, source, fetcher.inputs) / name
            if not (tree / self.below).is_dir():
                raise UsageError(f"it has no folder {self.below}")
            checkout = Checkout(folder=tree, url=url, commit=commit, published=False)
            source = checkout.pin(tree / self.below, fetcher.inputs)
        # The steps share objects, which a stranger's commit could plant. The name is in a build's key, and so
        # keeps these builds from runs that are no search.
        source = source.model_copy(update={"filename": f"bisect-{digest(start.spec.digest)}"})
        scenario = start.side.scenario
        source = fetcher.patch(name, source, scenario.sources[name].patches, start.spec.folder or Path())
        return with_both(name, source, start.side.sources[name], scenario.change or Change(), fetcher)

    def _submodules(self, commit: str) -> list[bytes]:
        if self._git("cat-file", "-e", f"{commit}:.gitmodules", check=False).status:
            return []
        entries = self._git("ls-tree", "-rz", "--full-tree", commit).stdout.split(b"\0")
        return [one for one in entries if one.startswith(b"160000") or one.endswith(b"\t.gitmodules")]

    def _resolve(self, option: str, ref: str) -> str:
        def find() -> str:
            words = ("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")
            return self._git(*words, check=False).text

        if not self._is_local and not (git.is_commit(ref) and self._clone.exists() and find()):
            self._fetch(
                "+HEAD:refs/remotes/origin/HEAD", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
            )
            # A pull request's commits are on no branch.
            if git.is_commit(ref):
                self._fetch(f"+{ref}:refs/lab/{ref}", check=False)
            elif ref.startswith("HEAD"):
                ref = f"origin/{ref}"
        if not (commit := find()):
            raise UsageError(
                f"{option}: {without_password(self.url)} has no commit `{ref}`",
                hint=f"Name a clone that has it with --source {self.source}=PATH.",
            )
        return commit

    @property
    def _is_local(self) -> bool:
        return self.url.startswith("/")

    @property
    def _clone(self) -> Path:
        return self.start.session.cache.claim("histories", digest("bisect", self.url))

    def _fetch(self, *refs: str, check: bool = True) -> None:
        """Fetch commits without their files' contents, which each step fetches for itself."""
        session = self.start.session
        with (
            session.progress.doing(f"fetch the history of {without_password(self.url)}"),
            session.cache.locked(f"histories-{self._clone.name}"),
        ):
            self._clone.mkdir(exist_ok=True)
            for lock in [*self._clone.glob("*.lock"), *self._clone.glob("refs/**/*.lock")]:
                lock.unlink()  # A fetch that was killed leaves these.
            self._git("init", "-q", "--bare")
            self._git("config", "--", "remote.origin.url", self.url)
            self._git("fetch", "-q", "--filter=blob:none", "origin", *refs, check=check)

    def _git(self, *words: str, check: bool = True) -> process.Completed:
        place = ("-C", self.url) if self._is_local else (f"--git-dir={self._clone}",)
        env, stop = {"GIT_TERMINAL_PROMPT": "0"}, self.start.session.cache.stop
        done = process.run([*_GIT, *place, *words], env=env, timeout=7200, check=False, stop=stop)
        if check and done.status:
            raise LabError(f"git {words[0]} failed: {without_password(done.complaint)}")
        return done


def _locate(start: Start, name: str) -> tuple[str, Path] | None:
    """Return the address of the source's repository, and the source's folder in it."""
    if name in start.checkouts:
        return _on_disk(start.checkouts[name])
    for side in (start.side, *filter(None, [start.other_side])):
        if (source := side.sources.get(name)) is None:
            continue
        if source.path is not None:
            if found := _as_written(start, source.path):
                return found
            continue
        address = source.repository or ""
        is_pulled = any(pull.url.startswith(address.removesuffix(".git")) for pull in start.results.pulls)
        if is_pulled and source.commit and address.startswith(("https://", "http://")):
            return address, Path(source.subfolder)
        change = side.scenario.change or Change()
        written = [one for one in (change.sources.get(name), side.scenario.sources.get(name)) if one]
        urls = [place.git for one in written for place in one.places if place.git]
        for url in sorted(urls, key=lambda url: without_password(url) != address):
            if url.startswith(("https://", "http://")) or (":" in url and start.spec.folder):
                return url, Path()
            if found := _as_written(start, url):
                return found
    return None


def _as_written(start: Start, path: str) -> tuple[str, Path] | None:
    """Find the repository at a scenario's `path`. A stranger's run may name none outside this folder."""
    folder = ((start.spec.folder or Path()) / Path(path).expanduser()).resolve()
    return _on_disk(folder) if start.spec.folder or folder.is_relative_to(Path.cwd()) else None


def _on_disk(folder: Path) -> tuple[str, Path] | None:
    words = ("rev-parse", "--absolute-git-dir", "--show-prefix")
    done = process.run([*_GIT, "-C", folder, *words], check=False)
    if done.status:
        return None
    directory, prefix, *_ = [*done.text.split("\n"), ""]
    top = folder.resolve().parents[len(Path(prefix).parts) - 1] if prefix else folder.resolve()
    return (str(top) if (top / ".git").exists() else directory), Path(prefix)
