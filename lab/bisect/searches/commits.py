"""`--over commits`: the first commit that fails."""

from collections.abc import Mapping, Sequence
from functools import cache

from lab.bisect import cached_builds, history
from lab.bisect.model import Culprit
from lab.bisect.patches import diff
from lab.bisect.repository import Repository, changed_commits, is_plain_commit
from lab.bisect.search import Search, along_history
from lab.bisect.start import Answer, Candidate, Start, edited
from lab.bisect.steps import NotReproduced, Steps
from lab.errors import UsageError
from lab.sources import trees
from lab.sources.patch import PatchText
from lab.system.text import shorten


class Commits(Search):
    """Searches a source's history, merges included."""

    key = "commits"

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self._repository = Repository.of(start)
        self._parents: Mapping[str, Sequence[str]] = self._repository.parents()
        self._make = cache(self._candidate)

    @classmethod
    def fits(cls, start: Start) -> bool:
        # The merge of several pull requests is in no repository.
        names = [] if start.question.good or start.results.pulls[1:] else changed_commits(start)
        return len(names) == 1 and is_plain_commit(start, names[0], start.side.sources[names[0]])

    def find(self, steps: Steps) -> Answer:
        repository, make, parents, notes = self._repository, self._make, self._parents, []
        try:
            steps.check_ends(make(repository.good), make(repository.bad))
        except NotReproduced as why:
            source = self.start.side.sources[repository.source]
            if self.start.question.bad or is_plain_commit(self.start, repository.source, source):
                raise
            raise NotReproduced(
                *why.lines, "The run had changes that are in no commit; try --over hunks."
            ) from None
        likely = self._likely()
        while True:
            found = along_history(steps, parents, make, self._culprit, likely)
            mended, remark = self._follow(found, parents, steps)
            if not mended:
                break
            notes.append(
                f"{make(found.bad)} broke it in the same way before, but {make(mended)} passes again."
            )
            parents = history.beyond(parents, mended)
        culprit = self._culprit(found.bad)
        notes += filter(None, [remark])
        if len(found.good) > 1:
            notes.append("It is a merge, and each parent passes: the fault needs changes from both.")
        ends = f"--good {repository.source}={found.good[0][:12]} --bad {found.bad[:12]}"
        notes.append(f"To narrow it down, bisect again with --over hunks {ends}")
        return Answer(
            culprits=(culprit,),
            lines=(
                f"The first bad commit of {repository.source} is {culprit.name}",
                f"    {culprit.description}",
            ),
            failing=make(found.bad),
            passing=tuple(map(make, found.good)),
            notes=tuple(notes),
        )

    def _likely(self) -> list[str]:
        """Return the commits that change a file which the build reads at either end."""
        repository = self._repository
        ends = filter(None, (self._make(commit).spec for commit in (repository.good, repository.bad)))
        read = [cached_builds.dependencies(self.start.session, spec, repository.source) for spec in ends]
        return [
            commit
            for commit, files in repository.changed_files().items()
            if any(file in one for file in files for one in read)
        ]

    def _follow(
        self, found: history.Boundary, parents: Mapping[str, Sequence[str]], steps: Steps
    ) -> tuple[str | None, str | None]:
        """Return a descendant of the culprit that passes, or else say what reverting the culprit does."""
        repository, make = self._repository, self._make
        if found.bad == repository.bad:
            return None, None
        after, before = map(repository.pin, (found.bad, found.good[0]))
        patch = diff(repository.source, after, before, self.start.session.inputs)
        without = cache(lambda commit: self._candidate(commit, PatchText("the revert", patch, strip=1)))
        sequel = history.follow(
            parents,
            found.bad,
            lambda commit, left: steps.test(make(commit), left),
            lambda commit: steps.has_tried(make(commit)),
            lambda commit, left: steps.test(without(commit), left),
            lambda commit: not without(commit).obstacle,
        )
        if sequel.mended:
            return sequel.mended, None
        if not sequel.turn:
            return None, f"With it reverted on the bad end, {steps.describe(without(repository.bad))}."
        if sequel.reverted:
            return None, f"It is not the only cause: with it reverted, {make(sequel.turn)} still fails."
        return None, f"It can't be reverted on the bad end, since {make(sequel.turn)} changes the same lines."

    def _culprit(self, commit: str) -> Culprit:
        return Culprit(
            name=commit, description=self._repository.subject(commit), source=self._repository.source
        )

    def _candidate(self, commit: str, revert: PatchText | None = None) -> Candidate:
        repository, side, name = self._repository, self.start.side, self._repository.source
        label = f"{commit[:12]} ({shorten(repository.subject(commit), 50)})"
        label += " with the culprit reverted" * bool(revert)
        try:
            source = repository.pin(commit)
            source = trees.patched(name, source, revert, self.start.session.inputs) if revert else source
        except UsageError as error:
            return Candidate.impossible(label, error.message)
        return self.start.candidate(label, edited(side, sources=side.sources | {name: source}))
