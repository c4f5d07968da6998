"""`--over files`: the source files, then the functions, that fail when they are compiled the bad way."""

import posixpath
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from lab.bisect import cells
from lab.bisect.commands import Command, flat, is_plumbing
from lab.bisect.mixing import Mixer, Pair, notes
from lab.bisect.model import Culprit, Inconclusive
from lab.bisect.search import Parts, Search
from lab.bisect.start import Answer, Candidate, Start
from lab.bisect.steps import Steps
from lab.bisect.subsets import Subset
from lab.system.digests import digest
from lab.system.text import plural
from lab.toolchains.commands import Option

# The first keeps exported functions out of each other, so that the blame falls on one and not on its callers.
# Some faults need that inlining.
_APART = (("-fPIC", "-fsemantic-interposition", "-fvisibility=default"), ())


@dataclass(frozen=True)
class Functions:
    """Stands for a file that is compiled both ways, to take the `symbols` from the bad object."""

    symbols: tuple[str, ...] | None
    """None is all that it exports."""
    flags: tuple[str, ...]
    is_control: bool = False
    """Take them from a second good object instead, which shows whether the split itself does harm."""


Choices = Mapping[str, Functions | None]
"""The files to compile the bad way, by path: whole for None."""


class Files(Search):
    """Searches builds that are mixed from two compilers, or two sets of flags."""

    key = "files"
    figures_vary = True

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self._mixer = Mixer(start)
        self._pairs: list[Pair] = []

    @classmethod
    def fits(cls, start: Start) -> bool:
        if good := start.question.good:
            return bool(cells.COMPILER.fullmatch(good)) or good.startswith(
                ("COMPILER=", "CC=", "CXX=", "FC=")
            )
        end = cells.passing(start) if start.side.scenario.stack else None
        return end is not None and end.compilers != cells.failing(start).compilers

    def find(self, steps: Steps) -> Answer:
        mixer = self._mixer
        self._pairs = [pair for pair in mixer.record(steps) if pair.own.sources]
        paths = sorted({path for pair in self._pairs for path in pair.own.sources.values()})
        if not paths:
            raise Inconclusive("The two builds differ only in how they link; try --over flags.")
        parts = Parts(
            "files",
            [_culprit(path).name for path in paths],
            lambda subset, label: self._candidate(label, dict.fromkeys(paths[number] for number in subset)),
        )
        try:
            found = parts.search(steps)
        except Inconclusive as why:
            raise Inconclusive(*why.lines, *mixer.missed(steps)) from None
        guilty = {paths[number]: _culprit(paths[number]) for number in sorted(found.culprits)}
        answer = parts.answer(found, guilty.values(), ())
        try:
            answer = self._with_functions(answer, guilty, steps)
        except Inconclusive as why:
            answer = replace(answer, notes=(*answer.notes, f"No function is named. {why.lines[0]}"))
        lines = [
            f"Of {plural(len(paths), 'file')}, "
            f"{'these together fail' if len(guilty) > 1 else 'one fails'} when "
            f"compiled as for {mixer.bad.label}, with the others as for {mixer.good.label}:"
        ]
        for one in answer.culprits:
            lines.append(f"    {one.name}{': ' * bool(one.functions)}{', '.join(one.functions)}")
        pairs = (pair for pair in self._pairs if guilty.keys() & pair.own.sources.values())
        remarks = (*answer.notes, *mixer.missed(steps), *mixer.compilers(steps, pairs))
        return replace(answer, lines=tuple(lines), notes=remarks)

    def _with_functions(self, answer: Answer, guilty: Mapping[str, Culprit], steps: Steps) -> Answer:
        for flags in _APART:
            label = "all their functions" + ", not inlined" * bool(flags)
            whole = self._candidate(label, dict.fromkeys(guilty, Functions(None, flags)))
            if steps.test(whole, 0) == "bad":
                break
        else:
            raise Inconclusive(
                f"With only the exported functions compiled that way, {steps.describe(whole)}."
            )
        lists = [file for _, file in notes(steps.run_of(whole), "functions")]
        # A compiler's error would come with whichever function is taken first.
        splits = sum(path in guilty for pair in self._pairs for path in pair.own.sources.values())
        if self.start.failure.is_build and len(lists) < splits:
            raise Inconclusive("The build fails before all the objects are made.")
        listed = {
            (path, symbol): name
            for path in guilty
            for file in lists
            if file.stem == digest(path)
            for symbol, _, name in (line.partition("\t") for line in file.read_text().splitlines())
        }
        keys = sorted(listed)

        def make(subset: Subset, label: str, *, is_control: bool = False) -> Candidate:
            if len(subset) == len(keys) and not is_control:
                return whole
            chosen = [keys[number] for number in sorted(subset)]
            symbols = {path: tuple(symbol for own, symbol in chosen if own == path) for path in guilty}
            return self._candidate(
                label, {p: Functions(own, flags, is_control) for p, own in symbols.items()}
            )

        parts = Parts("functions", [listed[key] for key in keys], make)
        found = parts.search(steps)
        control = make(found.culprits, "the same split of two good objects", is_control=True)
        if found.supporting or steps.test(control, 0) != "good":
            raise Inconclusive(
                f"{parts.names(found.culprits)} can't be parted from the file's other functions, "
                "as happens when they share static data."
            )
        chosen = [keys[number] for number in sorted(found.culprits)]
        culprits = (
            replace(culprit, functions=tuple(listed[key] for key in chosen if key[0] == path))
            for path, culprit in guilty.items()
        )
        finer = parts.answer(found, culprits, ())
        scope = "A function stands with the static and inline functions that it calls."
        return replace(finer, notes=(*answer.notes, *finer.notes, scope))

    def _candidate(self, label: str, choices: Choices) -> Candidate:
        scripts = {pair.own: script(pair, choices) for pair in self._pairs}
        return self._mixer.candidate(label, {own: text for own, text in scripts.items() if text})


def script(pair: Pair, choices: Choices) -> str | None:
    """Return what the launcher runs in the place of the pair's own command, or None if that will do."""
    own, paths = pair.own, pair.own.sources.values()
    if _is_as_it_is(pair, paths, choices):
        return None
    lines, objects = [], {}
    for number, (word, path) in enumerate(own.sources.items()):
        spare = f"/tmp/lab-bisect/{own.id}-{number}"
        if own.links:
            objects[word], plumbing = (f"{spare}.o",), ["-c", "-o", f"{spare}.o"]
            output = f"{spare}.o"
        else:
            plumbing = flat(filter(is_plumbing, own.words))
            output = own.output or f"{posixpath.splitext(posixpath.basename(path))[0]}.o"
        functions = choices.get(path)
        if functions is None:
            lines.append([*_compile(pair.bad if path in choices else pair.good, word), *plumbing])
        else:
            lines += _split(pair, word, functions, plumbing, output, f"{spare}.other.o")
    if own.links:
        lines.append(["compile", own.compiler, *flat(objects.get(word, word) for word in own.words)])
    return "".join(f"{shlex.join(line)}\n" for line in lines)


def _is_as_it_is(pair: Pair, paths: Collection[str], choices: Choices) -> bool:
    if pair.own is pair.good:
        return not any(path in choices for path in paths)
    return all(path in choices and choices[path] is None for path in paths)


def _split(
    pair: Pair, source: Option, functions: Functions, plumbing: list[str], output: str, other: str
) -> Iterator[list[str]]:
    def compile_apart(command: Command) -> list[str]:
        # GCC lets a caller count on the registers that its own file's copy of a function leaves alone.
        return [
            *_compile(command, source),
            *functions.flags,
            "-fno-lto",
            *["-fno-ipa-ra"] * (not command.is_clang),
        ]

    yield [*compile_apart(pair.good), *plumbing]
    if functions.symbols != ():
        yield [*compile_apart(pair.good if functions.is_control else pair.bad), "-c", "-o", other]
        files = (output, other, digest(pair.own.sources[source]))
        yield ["with_names", "take_functions", *files, *(functions.symbols or ())]


def _compile(command: Command, source: Option) -> list[str]:
    return ["compile", command.compiler, *flat(command.compile_options), *source]


def _culprit(path: str) -> Culprit:
    """Name a file by its path in its source. One that the build made is named as from the build's folder."""
    if path.startswith("/src/"):
        source, _, name = path.removeprefix("/src/").partition("/")
        return Culprit(name=name, source=source)
    return Culprit(name=path.removeprefix("/build/"))
