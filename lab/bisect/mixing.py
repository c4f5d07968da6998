"""Record two builds' compiler commands, and make builds in which some commands are replaced.

The project's build is not edited. A launcher and the replacements are one more source, so a step replays.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.bisect import cells
from lab.bisect.cells import End
from lab.bisect.commands import Command, paired
from lab.bisect.model import Inconclusive
from lab.bisect.start import Candidate, Start, edited
from lab.bisect.steps import NotReproduced, Steps
from lab.checks.instruments import INSTRUMENTS
from lab.images.compilers import SECOND_COMPILER
from lab.results.folder import Run
from lab.results.patterns import series
from lab.scenario.model import Build
from lab.sources import archive
from lab.sources.pinned import Pinned
from lab.system.digests import digest

_LAUNCHER = Path(__file__).with_name("scripts") / "launcher.sh"
_SANITIZERS = "".join(f"{one.compiler_flags}\n" for one in INSTRUMENTS.values() if one.compiler_flags)


@dataclass(frozen=True)
class Pair:
    """The commands that do one job at the two ends. A mixed build runs `own`, unless it is replaced."""

    good: Command
    bad: Command
    own: Command


class Mixer:
    """Makes the builds that lie between a good end and a bad one."""

    def __init__(self, start: Start, *, x86_first: bool = False) -> None:
        self._start, self._ends = start, cells.ends(start, x86_first=x86_first)
        self.good, self.bad = self._ends[0]
        self._replaced: dict[Candidate, set[Command]] = {}

    def record(self, steps: Steps) -> list[Pair]:
        """Find a pair of ends that serves, and return the commands in which they differ."""
        reasons: list[str] = []
        for ends in self._ends:
            self.good, self.bad = ends
            try:
                return self._differences(steps)
            except NotReproduced:
                raise
            except Inconclusive as why:
                reasons += why.lines
        raise Inconclusive(*reasons, *[cells.NAME_A_GOOD_END] * (not self._start.question.good))

    @property
    def _carrier(self) -> End:
        """The end whose commands are replaced. A build that fails never runs all of its own."""
        return self.good if self._start.failure.is_build else self.bad

    def _differences(self, steps: Steps) -> list[Pair]:
        good, bad = self._recorded(self.good), self._recorded(self.bad)
        steps.check_ends(good, bad)
        olds, news = (list(_commands(steps.run_of(end))) for end in (good, bad))
        pairs = [
            Pair(old, new, old if self._carrier is self.good else new)
            for old, new in paired(olds, news)
            if (old.compiler, old.arguments) != (new.compiler, new.arguments)
        ]
        if not pairs:
            raise Inconclusive(
                f"No compiler command differs between {good} and {bad}."
                if olds
                else "The lab saw no file compiled. The build must run GCC or Clang, with its variables."
            )
        return pairs

    def levels(self, steps: Steps) -> dict[str, str]:
        """Return what GCC says of each -O level that the ends use, by its name and the level: `gcc-O2`."""
        runs = (steps.run_of(self._recorded(end)) for end in (self.good, self.bad))
        return {
            file.name: file.read_text(errors="replace") for run in runs for _, file in notes(run, "levels")
        }

    def candidate(self, label: str, scripts: Mapping[Command, str]) -> Candidate:
        """Return the build in which each of `scripts` runs in the place of a pair's own command."""
        if not scripts:
            return self._recorded(self._carrier)
        files: dict[str, dict[str, str]] = {}
        for command, script in scripts.items():
            files.setdefault(command.build, {})[command.id] = script
        made = self._launched(label, self._carrier, files)
        self._replaced[made] = set(scripts)
        return made

    def compilers(self, steps: Steps, pairs: Iterable[Pair]) -> list[str]:
        """Return a line with the exact version of each compiler that `pairs` use."""
        used = {Path(command.compiler).name for pair in pairs for command in (pair.good, pair.bad)}
        runs = (steps.run_of(self._recorded(end)) for end in (self.bad, self.good))
        files = (file for run in runs for _, file in notes(run, "compilers") if file.name in used)
        versions = dict.fromkeys(file.read_text(errors="replace").partition("\n")[0] for file in files)
        return [f"Compiler: {version}" for version in versions if version]

    def missed(self, steps: Steps) -> list[str]:
        """Return a warning if a step never met a command that it was to replace."""
        paths: set[str] = set()
        for candidate, commands in self._replaced.items():
            run = steps.run_of(candidate) if steps.has_tried(candidate) else None
            if run and all(build.outcome == "passed" for build in run.results.builds):
                met = {one for _, file in notes(run, "replaced") for one in file.read_text().split()}
                paths.update(path for one in commands if one.id not in met for path in one.sources.values())
        names = series(sorted({Path(path).name for path in paths}), most=5)
        warning = (
            f"The commands for {names} change from one build to the next, so they could not be searched."
        )
        return [warning] if paths else []

    def _recorded(self, end: End) -> Candidate:
        return self._launched(end.label, end, {name: {"record": ""} for name in end.side.scenario.stack})

    def _launched(self, label: str, end: End, files: Mapping[str, Mapping[str, str]]) -> Candidate:
        """Return `end`, with the launcher in each build that `files` names, and its files beside it."""
        names = {build: f"lab-bisect-{build}" for build in files}

        def change(name: str, build: Build) -> dict[str, Any]:
            if name not in names:
                return {}
            env = build.env | {"LAB_COMPILER_LAUNCHER": f"/src/{names[name]}/launcher"}
            return {"sources": [*build.sources, names[name]], "env": env}

        side = cells.with_builds(end.side, change)
        written = side.document.get("sources", {}) | {name: {"path": name} for name in names.values()}
        sources = side.sources | {names[build]: self._source(own) for build, own in files.items()}
        second = (self.good if end is self.bad else self.bad).choice("compiler")
        needs_second = end is self._carrier and second and second != end.choice("compiler")
        env = side.env | ({SECOND_COMPILER: second} if needs_second else {})
        side = edited(side, document=side.document | {"sources": written}, sources=sources, env=env)
        return self._start.candidate(label, side, end.cell, same_reference=True)

    def _source(self, files: Mapping[str, str]) -> Pinned:
        texts = {"launcher": _LAUNCHER.read_text(), "sanitizers": _SANITIZERS, **files}

        def make(packed: Path) -> None:
            (folder := packed.with_name("tree")).mkdir()
            for name, text in texts.items():
                (folder / name).write_bytes(os.fsencode(text))
            (folder / "launcher").chmod(0o755)
            archive.pack(folder, texts, packed)

        return Pinned(origin="lab bisect", sha256=self._start.session.inputs.derive(digest(texts), make))


def notes(run: Run, kind: str) -> Iterator[tuple[str, Path]]:
    """Yield the files of one `kind` that the launcher left in `run`, each with its build's name."""
    for build in run.results.builds:
        if build.log:
            out = run.folder / "out" / build.log.removeprefix("logs/").removesuffix(".log")
            yield from ((build.name, file) for file in sorted(out.glob(f"lab-bisect/{kind}/*")))


def _commands(run: Run) -> Iterator[Command]:
    for build, file in notes(run, "commands"):
        words = os.fsdecode(file.read_bytes()).split("\0")[:-1]
        # A build that is stopped may leave a file empty.
        if (
            words[1:]
            and (command := Command(file.name, build, words[0], words[1], tuple(words[2:]))).makes_code
        ):
            yield command
