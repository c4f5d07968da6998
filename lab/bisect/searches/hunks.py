"""`--over hunks`: the smallest set of a change's hunks that fails."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from pathlib import Path

from lab.bisect.model import Culprit
from lab.bisect.repository import Repository
from lab.bisect.search import Parts, Search
from lab.bisect.start import Answer, Candidate, Start, edited
from lab.bisect.steps import Steps
from lab.bisect.subsets import Subset
from lab.errors import LabError, UsageError
from lab.sources import diffs, trees
from lab.sources.patch import DoesNotApply, PatchText
from lab.sources.pinned import Pinned
from lab.system import process
from lab.system.files import files_in
from lab.system.text import decode, shorten

_CONTEXT = 3
# Without a repository, and so without the user's settings for diffs.
_ALONE = {"GIT_DIR": "/dev/null", "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class Hunk:
    """One hunk as git writes it, after its file's header. A binary file or a new mode has only the header."""

    header: bytes
    text: bytes
    culprit: Culprit


class Hunks(Search):
    """Searches what sets the failing side's sources apart from base's, or one commit from another."""

    key = "hunks"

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
            f"smallest-{name}.patch" if len(changed) > 1 else "smallest.patch": self._diff(
                name, one, _CONTEXT
            )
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
        session = self.start.session
        old, new = (trees.layer(name, one, session.inputs) / name for one in (self._before[name], after))
        with session.cache.scratch() as scratch:
            return diff(old, new, context, scratch)


def diff(old: Path, new: Path, context: int, scratch: Path) -> bytes:
    """Return the patch from the folder `old` to `new`."""
    files = {"a": files_in(old), "b": files_in(new)}
    changed = [name for name in files["a"] | files["b"] if not trees.same_file(old / name, new / name)]
    for side, there in files.items():
        (scratch / side).mkdir()
        for name in there.keys() & changed:
            (scratch / side / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(there[name], scratch / side / name, follow_symlinks=False)
    options = ("--no-index", "--no-prefix", "--no-renames", "--no-ext-diff", "--binary", f"-U{context}")
    done = process.run(["git", "diff", *options, "a", "b"], cwd=scratch, env=_ALONE, check=False)
    if done.status > 1:
        raise LabError(f"git diff failed: {done.complaint}")
    return done.stdout


def split(source: str, patch: bytes) -> Iterator[Hunk]:
    """Yield the hunks of a `patch` that `diff` made. Each is named by its first changed line, as patched."""
    for section in re.split(rb"(?m)^(?=diff --git )", patch)[1:]:
        header, *texts = re.split(rb"(?m)^(?=@@ )", section)
        name = diffs.read(section.decode(errors="surrogateescape"))[0].names[-1].partition("/")[2]
        name = name.encode(errors="replace").decode()
        if not texts:
            yield Hunk(header, b"", Culprit(name=f"{name}:1", description="the whole file", source=source))
        for text in texts:
            first, *lines = text.decode(errors="replace").split("\n")
            unchanged = len(list(takewhile(lambda line: line.startswith(" "), lines)))
            start, _, count = first.split()[2].removeprefix("+").partition(",")
            # With no lines on the new side, the header gives the line before them.
            number = int(start) + unchanged + (count == "0")
            shown = next((line for line in lines if line.startswith("+")), lines[unchanged])
            description = shorten(f"{shown[0]} {shown[1:].strip()}", 80)
            yield Hunk(header, text, Culprit(name=f"{name}:{number}", description=description, source=source))


def join(hunks: Iterable[Hunk]) -> bytes:
    files = groupby(hunks, lambda hunk: hunk.header)
    return b"".join(header + b"".join(hunk.text for hunk in own) for header, own in files)


def _changed_sources(start: Start) -> dict[str, Pinned]:
    """Return base's copy of each source that the failing side has changed."""
    before, after = start.base.sources if start.base else {}, start.side.sources
    return {
        name: one for name, one in before.items() if name in after and after[name].contents != one.contents
    }


def _context(start: Start, before: Pinned, after: Pinned) -> int:
    """Return how much context the user's patch has, if it is still there, so that the hunks are its own."""
    for name in after.patches[len(before.patches) :]:
        for path in (Path(name), (start.spec.folder or Path()) / name):
            with suppress(OSError, UnicodeError, diffs.BadPatch):
                read = diffs.read(decode(path.read_bytes(), "surrogateescape")) if path.is_file() else []
                if marks := ["".join(mark for mark, _ in hunk.lines) for one in read for hunk in one.hunks]:
                    return min(
                        _CONTEXT,
                        max(len(one) - len(end(one)) for one in marks for end in (str.lstrip, str.rstrip)),
                    )
    return _CONTEXT
