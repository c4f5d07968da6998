"""Turn what each target's builds and checks recorded into the fate of each changed line."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lab.checks.instruments.coverage.changes import ChangedFile
from lab.checks.instruments.coverage.located import PARTS
from lab.checks.instruments.coverage.records import Seen
from lab.results.model import FileDiff, LineCoverage


class Tally:
    """What is known of the changed lines of `files`. Probes know a line by its place among them all."""

    def __init__(self, files: Sequence[ChangedFile]) -> None:
        self.files = files
        self.seen: dict[str, Seen] = defaultdict(Seen)
        """By target."""
        self.in_builds = Seen()
        """For any architecture, the build machine's too."""
        self.gaps: dict[str, str] = {}
        """Why a target's lines may have run unseen."""
        self.leftovers: set[str] = set()
        """What the user's own build made, by paths in `$SRC`. It is no part of the change."""
        self._lines = [(file, line) for file in files for line in file.code]
        self._plain = {id for id, (file, line) in enumerate(self._lines) if file.code[line]}

    def is_complete(self, target: str, *, may_compile: bool) -> bool:
        """Return whether a check on `target` has no more to show. One that compiles can reach any line."""
        seen = self.seen[target]
        return seen.parts <= seen.hits and (not may_compile or self._plain <= seen.compiled)

    def progress(self) -> object:
        """Return a value that changes whenever more is known."""
        return len(self.gaps), [(len(one.compiled), len(one.hits)) for one in self.seen.values()]

    def lines(self) -> Iterator[LineCoverage]:
        """Yield an entry for each line that can be followed."""
        gaps, left_out = self._gaps(), self._blank() | self._unmeasured()
        for id, (file, line) in enumerate(self._lines):
            if id in left_out or f"{file.source}/{file.file}" in self.leftovers:
                continue
            compiled = {t: seen for t, seen in self.seen.items() if id in seen.compiled or id in seen.probed}
            ran = [target for target, seen in compiled.items() if id in seen.ran and id in seen.probed]
            unprobed = (target for target, seen in compiled.items() if id in seen.unprobed)
            unsure = (target for target, seen in self.seen.items() if id in seen.unsure)
            is_partly_run = bool(ran) and _is_partly_run(id, [compiled[target] for target in ran])
            yield LineCoverage(
                source=file.source,
                file=file.file,
                line=line,
                compiled=tuple(compiled),
                ran=tuple(ran),
                partly=is_partly_run and not file.is_assertion(line),
                preprocessed_away=not compiled and any(id in seen.read for seen in self.seen.values()),
                ran_in_build=id in self.in_builds.ran,
                unknown=tuple({*gaps, *unprobed, *unsure}.difference(ran)),
            )

    def diffs(self) -> Iterator[FileDiff]:
        unmeasured, first = self._unmeasured() - self._blank(), 0
        for file in self.files:
            lines = tuple(line for id, line in enumerate(file.code, first) if id in unmeasured)
            first += len(file.code)
            hunks = "".join(map(str, file.hunks))
            if f"{file.source}/{file.file}" not in self.leftovers:
                yield FileDiff(source=file.source, file=file.file, hunks=hunks, unmeasured=lines)

    def notes(self) -> Iterator[str]:
        unsure = {target for line in self.lines() for target in line.unknown}
        targets = defaultdict(list)
        for target, why in sorted(self._gaps().items()):
            if target in unsure:
                targets[why].append(target)
        yield from (f"Coverage is incomplete on {', '.join(on)}: {why}." for why, on in targets.items())
        if any(seen.unsure - seen.ran for seen in self.seen.values()):
            yield "A generated file has lines that two sources share, so coverage can't tell whose they are."
        if refusal := next((one.refusal for one in self._every() if one.refused - one.ran), None):
            yield f"A changed file did not compile with the probes of coverage: {refusal}"

    def _every(self) -> list[Seen]:
        return [self.in_builds, *self.seen.values()]

    def _gaps(self) -> dict[str, str]:
        return {target: seen.error for target, seen in self.seen.items() if seen.error} | self.gaps

    def _blank(self) -> set[int]:
        return set().union(*(seen.blank for seen in self._every()))

    def _unmeasured(self) -> set[int]:
        """Return the lines that no probe stands for, although they were compiled or are not C or Fortran."""
        every = self._every()
        compiled = set[int]().union(*(seen.compiled - seen.refused for seen in every))
        others = set(range(len(self._lines))) - self._plain
        return (compiled | others).difference(*(seen.probed for seen in every))


def _is_partly_run(id: int, targets: Sequence[Seen]) -> bool:
    """Return whether each of the `targets` that ran a line has a probe in it that none of them reached."""
    probes = set(range(id * PARTS, (id + 1) * PARTS))
    unreached = {byte for byte in probes if not any(byte in seen.hits for seen in targets)}
    return all(unreached & seen.parts for seen in targets)
