"""`--over commits`: the first commit that fails."""

from functools import cache

from lab.bisect.model import Culprit
from lab.bisect.repository import Repository, changed_commits, is_plain_commit
from lab.bisect.search import Search, along_history
from lab.bisect.start import Answer, Candidate, Start, edited
from lab.bisect.steps import Steps
from lab.errors import UsageError
from lab.system.text import shorten


class Commits(Search):
    """Searches a source's history, merges included."""

    key = "commits"

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self._repository = Repository.of(start)
        self._parents = self._repository.parents()

    @classmethod
    def fits(cls, start: Start) -> bool:
        names = [] if start.question.good else changed_commits(start)
        return len(names) == 1 and is_plain_commit(start, names[0], start.side.sources[names[0]])

    def find(self, steps: Steps) -> Answer:
        repository, make = self._repository, cache(self._candidate)
        steps.check_ends(make(repository.good), make(repository.bad))
        found = along_history(steps, self._parents, make, self._culprit)
        culprit, notes = self._culprit(found.bad), []
        if len(found.good) > 1:
            notes.append("It is a merge, and each parent passes: the fault needs changes from both.")
        if found.good:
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

    def _culprit(self, commit: str) -> Culprit:
        return Culprit(
            name=commit, description=self._repository.subject(commit), source=self._repository.source
        )

    def _candidate(self, commit: str) -> Candidate:
        repository, side = self._repository, self.start.side
        label = f"{commit[:12]} ({shorten(repository.subject(commit), 50)})"
        try:
            sources = side.sources | {repository.source: repository.pin(commit)}
        except UsageError as error:
            return Candidate.impossible(label, error.message)
        return self.start.candidate(label, edited(side, sources=sources))
