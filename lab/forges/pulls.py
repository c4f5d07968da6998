"""Parse the arguments of `--pr`, and check out each repository before and after its pull requests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import UsageError
from lab.forges.address import Address, Repository, parse_pull
from lab.forges.connect import connect, look_up
from lab.forges.history import History
from lab.results.model import PullRequest
from lab.sources.checkout import Checkout
from lab.system import process


@dataclass(frozen=True)
class PullSpec:
    """One parsed `--pr [SOURCE=]URL[@COMMIT]`."""

    source: str | None
    address: Address
    commit: str | None


@dataclass(frozen=True, kw_only=True)
class FetchedPulls:
    """The pull requests to one repository, with checkouts of their base and of their merged heads."""

    repository: Repository
    source: str | None
    """The source that the user said they change."""
    pulls: tuple[PullRequest, ...]
    base: Checkout
    patched: Checkout

    def holds(self, path: Path) -> Path | None:
        """Return `path` relative to its clone, if that is a clone of this repository or a fork; else None."""
        path = path.expanduser().absolute()
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        top = next((above for above in (path, *path.parents) if (above / ".git").exists()), None)
        if top is None:
            return None

        def git(*words: str) -> process.Completed:
            return process.run(["git", *words], cwd=top, env={"GIT_NO_LAZY_FETCH": "1"}, check=False)

        remotes = git("config", "--get-regexp", r"^remote\..*\.url$").text.split()[1::2]
        same = any(map(self.repository.is_at, remotes)) or git("cat-file", "-e", self.base.commit).status == 0
        return path.relative_to(top) if same else None


def parse(words: Sequence[str]) -> list[PullSpec]:
    wanted: dict[Address, PullSpec] = {}
    for word in words:
        found = re.fullmatch(r"(?:([\w.+-]+)=)?(.*?)(?:@([0-9a-fA-F]{7,64}))?", word.strip(), re.S)
        assert found
        one = PullSpec(found[1], parse_pull(found[2]), found[3] and found[3].lower())
        if wanted.setdefault(one.address, one) != one:
            raise UsageError(f"--pr: {one.address.url} is given twice, in different ways")
    return list(wanted.values())


def fetch(wanted: Sequence[PullSpec], cache: Cache, *, trusted: bool) -> list[FetchedPulls]:
    groups: dict[Repository, list[PullSpec]] = {}
    for one in wanted:
        groups.setdefault(one.address.repository, []).append(one)
    return [_fetch_together(repository, group, cache, trusted) for repository, group in groups.items()]


def _fetch_together(
    repository: Repository, wanted: list[PullSpec], cache: Cache, trusted: bool
) -> FetchedPulls:
    named = {one.source for one in wanted} - {None}
    if len(named) > 1:
        raise UsageError(f"--pr: the pull requests to {repository.url} must all change one source")
    history = History(connect(repository), cache)
    pulls = []
    for one in wanted:
        pull = look_up(one.address)
        head, into = history.fetch(pull, one.commit)
        base = history.merge_base(pull, head, into)
        if base == head:
            raise UsageError(
                f"{one.address.url} changes nothing: {head[:12]} is in its target branch already"
            )
        pulls.append(PullRequest(url=one.address.url, title=pull.title, base=base, head=head))

    urls, heads = [pull.url for pull in pulls], [pull.head for pull in pulls]
    patched = history.merge(heads, urls)
    # The newest of their bases, so that what the target branch gained between them is on both sides. The
    # base of one that is stacked on another is that other's head, which is under test.
    bases = [pull.base for pull in pulls if not history.holds_own_commits(pull.base, pulls)]
    base = history.merge(bases, urls)
    before = history.files(base, None)
    after = history.files(patched, None if trusted else history.submodules(base))
    return FetchedPulls(
        repository=repository,
        source=next(iter(named), None),
        pulls=tuple(pulls),
        base=Checkout(folder=before, url=history.url, commit=base, published=base in bases),
        patched=Checkout(folder=after, url=history.url, commit=patched, published=patched in heads),
    )
