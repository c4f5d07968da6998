"""`--over hunks`: the smallest set of a change's hunks that fails."""

from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from lab.bisect.patches import CONTEXT, diff, join, split
from lab.bisect.repository import Repository
from lab.bisect.search import Parts, Search
from lab.bisect.start import Answer, Candidate, Start, edited
from lab.bisect.steps import Steps
from lab.bisect.subsets import Subset
from lab.errors import UsageError
from lab.sources import diffs, trees
from lab.sources.patch import DoesNotApply, PatchText
from lab.sources.pinned import Pinned
from lab.system.text import decode


class Hunks(Search):
    """Searches what sets the failing side's sources apart from base's, or one commit from another."""

    key = "hunks"
    figures_vary = True

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self._before, self._after = _changed_sources(start), start.side.sources
        if start.question.good or start.question.bad:
            repository = Repository.of(start)
            self._before = {repository.source: repository.pin(repository.good)}
            self._after = self._after | {repository.source: repository.pin(repository.bad)}
        self._hunks = [
            hunk
            for name, before in self._before.items()
            for hunk in split(
                name, self._diff(name, self._after[name], _context(start, before, self._after[name]))
            )
        ]
        if not self._hunks:
            raise UsageError(
                f"no change to a source comes with the failure of {start.failure}",
                hint="Run it with --patch, or name two commits with --good and --bad.",
            )

    @classmethod
    def fits(cls, start: Start) -> bool:
        is_old = start.failure.item.verdict == "still-failing"
        return bool(_changed_sources(start)) and not (is_old or start.question.good)

    def find(self, steps: Steps) -> Answer:
        parts = Parts("hunks", [hunk.culprit.name for hunk in self._hunks], self._candidate)
        steps.check_ends(parts.candidate(Subset()), parts.candidate(parts.everything))
        found = parts.search(steps)
        culprits = [self._hunks[number].culprit for number in sorted(found.culprits)]
        count = f"{len(culprits)} hunks of {len(self._hunks)} are needed together"
        lines = [f"{count if culprits[1:] else f'One hunk of {len(self._hunks)} is at fault'}:"]
        lines += [f"    {one.name}  {one.description}" for one in culprits]
        changed = {
            name: one for name, one in self._sources(found.culprits).items() if one != self._before[name]
        }
        patches = {
            f"smallest-{name}.patch" if len(changed) > 1 else "smallest.patch": self._diff(name, one, CONTEXT)
            for name, one in changed.items()
        }
        return replace(parts.answer(found, culprits, lines), patches=patches)

    def _candidate(self, subset: Subset, label: str) -> Candidate:
        try:
            sources = self._after | self._sources(subset)
        except DoesNotApply as error:
            return Candidate.impossible(label, error.message)
        return self.start.candidate(label, edited(self.start.side, sources=sources))

    def _sources(self, subset: Subset) -> dict[str, Pinned]:
        if len(subset) == len(self._hunks):
            return {name: self._after[name] for name in self._before}
        sources, chosen = dict(self._before), (self._hunks[number] for number in sorted(subset))
        for name, hunks in groupby(chosen, lambda hunk: hunk.culprit.source or ""):
            patch = PatchText("some hunks", join(hunks), strip=1)
            sources[name] = trees.patched(name, sources[name], patch, self.start.session.inputs)
        return sources

    def _diff(self, name: str, after: Pinned, context: int) -> bytes:
        return diff(name, self._before[name], after, self.start.session.inputs, context)


def _changed_sources(start: Start) -> dict[str, Pinned]:
    """Return base's copy of each source that the failing side has changed."""
    before, after = start.base.sources if start.base else {}, start.side.sources
    own = start.side.scenario.own_sources
    return {
        name: before[name] for name in own if name in before and after[name].contents != before[name].contents
    }


def _context(start: Start, before: Pinned, after: Pinned) -> int:
    """Return how much context the user's patch has, if it is still there, so that the hunks are its own."""
    for name in after.patches[len(before.patches) :]:
        for path in (Path(name), (start.spec.folder or Path()) / name):
            with suppress(OSError, UnicodeError, diffs.BadPatch):
                read = diffs.read(decode(path.read_bytes(), "surrogateescape")) if path.is_file() else []
                if marks := ["".join(mark for mark, _ in hunk.lines) for one in read for hunk in one.hunks]:
                    return min(
                        CONTEXT,
                        max(len(one) - len(end(one)) for one in marks for end in (str.lstrip, str.rstrip)),
                    )
    return CONTEXT
