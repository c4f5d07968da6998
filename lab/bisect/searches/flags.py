"""`--over flags`: the smallest set of compiler options that turns a passing build into a failing one."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from difflib import SequenceMatcher

from lab.bisect import cells
from lab.bisect.commands import Command, flat, is_option
from lab.bisect.mixing import Mixer, Pair
from lab.bisect.model import Culprit, Inconclusive
from lab.bisect.search import Parts, Search
from lab.bisect.start import Answer, Candidate, Start
from lab.bisect.steps import Steps
from lab.bisect.subsets import Subset
from lab.system.text import plural
from lab.toolchains.commands import Option

_SETTING = re.compile(r"^  -f([\w-]+)(?:\s+\[(en|dis)abled\]|=\[\S+\]\s+([a-z-]+))$", re.MULTILINE)
# An option with one of these starts replaces an earlier one with the same start.
_REPLACING = re.compile(r"-O|-std=|-[DU]\w+|-[fm](?!sanitize)[\w-]+|-W[\w+-]+$")


class Flags(Search):
    """Searches the options in which two builds' commands differ, and those that GCC's -O levels stand for."""

    key = "flags"
    figures_vary = True

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self._mixer = Mixer(start, x86_first=True)

    @classmethod
    def fits(cls, start: Start) -> bool:
        if good := start.question.good:
            return good.startswith("-") or good.partition("=")[0] in start.failure.record.axes
        is_foreign = start.results.targets[start.failure.target].arch != "x86_64"
        return bool(start.side.scenario.stack and (is_foreign or cells.passing(start)))

    def find(self, steps: Steps) -> Answer:
        mixer = self._mixer
        pairs = mixer.record(steps)
        levels = mixer.levels(steps)
        differences = [Difference(pair, levels) for pair in pairs]
        # The level itself goes last, so that it is blamed only if its options are not enough.
        unique = dict.fromkeys(name for one in differences for name in one.names)
        names = sorted(unique, key=lambda name: name.startswith("-O"))
        other_compiler = any(pair.good.compiler != pair.bad.compiler for pair in pairs)
        hint = ["The two have different compilers; try --over files."] * other_compiler
        if not names:
            raise Inconclusive(f"No option differs between {mixer.good.label} and {mixer.bad.label}.", *hint)

        def make(subset: Subset, label: str) -> Candidate:
            chosen = {names[number] for number in subset}
            commands = {one.pair.own: one.arguments(chosen) for one in differences}
            scripts = {
                own: shlex.join(["compile", own.compiler, *arguments])
                for own, arguments in commands.items()
                if tuple(arguments) != own.arguments
            }
            return mixer.candidate(label, scripts)

        parts = Parts("flags", names, make)
        try:
            found = parts.search(steps)
        except Inconclusive as why:
            raise Inconclusive(*why.lines, *mixer.missed(steps), *hint) from None
        culprits = [names[number] for number in sorted(found.culprits)]
        lines = [
            f"Of {plural(len(names), 'option')} between {mixer.good.label} and {mixer.bad.label}, "
            + ("these are needed together:" if culprits[1:] else "one makes the difference:"),
            f"    {' '.join(culprits)}",
        ]
        if any(name.startswith("-O") and one.opened for name in culprits for one in differences):
            lines.append("The level stands for what it does beyond the -f options that GCC lists for it.")
        answer = parts.answer(found, (Culprit(name=name) for name in culprits), lines)
        return replace(answer, notes=(*answer.notes, *mixer.missed(steps), *mixer.compilers(steps, pairs)))


class Difference:
    """The options in which one pair of commands differs. Each is named by what the bad command has."""

    def __init__(self, pair: Pair, levels: Mapping[str, str]) -> None:
        self.pair = pair
        self._words = list(self._merged())
        old, new = (_settings(levels, one) for one in (pair.good, pair.bad))
        same = pair.good.compiler == pair.bad.compiler
        self.opened = {new[key]: old[key] for key in new if same and old.get(key, new[key]) != new[key]}
        """For each option that the bad level turns on or off, how the good level has it."""
        self.names = [*(name for _, name, _ in self._words if name), *self.opened]

    def arguments(self, chosen: Collection[str]) -> list[str]:
        """Return the arguments that are the bad command's for the `chosen` names, and else the good one's."""
        words = [word for word, name, is_bad in self._words if not name or (name in chosen) == is_bad]
        if self.pair.bad.level in chosen:
            opened = [good for bad, good in self.opened.items() if bad not in chosen]
        else:
            opened = [bad for bad in self.opened if bad in chosen]
        # They go first, so that the project's own options still win over the level's.
        return [*opened, *flat(words)]

    def _merged(self) -> Iterator[tuple[Option, str | None, bool]]:
        """Yield both commands' words in order: each with a name if it differs, and whether it is bad's."""
        good, bad = self.pair.good, self.pair.bad
        edits = SequenceMatcher(None, good.words, bad.words, autojunk=False).get_opcodes()
        for tag, start, stop, first, end in edits:
            for command, words in ((good, good.words[start:stop]), (bad, bad.words[first:end])):
                for word in words:
                    if tag != "equal" and is_option(word):
                        yield word, self._name(word, command), command is bad
                    elif command is self.pair.own:
                        yield word, None, command is bad

    def _name(self, word: Option, command: Command) -> str:
        bad = self.pair.bad
        if word[0].startswith("-O"):
            return bad.level
        last = next((one for one in reversed(bad.words) if _key(one) == _key(word)), None)
        return " ".join(last) if last and (command is bad or last != word) else _opposite(word, bad)


def _key(word: Option) -> str:
    """Return what an option sets, whatever it sets that to."""
    text = re.sub(r"^(-[fmW])no-", r"\1", "".join(word)).replace("-funsigned-", "-fsigned-")
    return match[0].replace("-U", "-D", 1) if (match := _REPLACING.match(text)) else text


def _opposite(word: Option, bad: Command) -> str:
    """Return a name for the absence of `word`: the option that says what the compiler does without it."""
    text = "".join(word)
    if text.startswith("-ffp-contract="):
        return "-ffp-contract=on" if bad.is_clang else "-ffp-contract=fast"
    if text in ("-fsigned-char", "-funsigned-char"):
        return "-funsigned-char" if text == "-fsigned-char" else "-fsigned-char"
    if switch := re.fullmatch(r"(-[fmW])(no-)?([\w-]+)", text):
        return switch[1] + ("" if switch[2] else "no-") + switch[3]
    return f"-U{_key(word)[2:]}" if text.startswith("-D") else f"(no {' '.join(word)})"


def _settings(levels: Mapping[str, str], command: Command) -> dict[str, str]:
    """Return each option that GCC lists for the command's level, as it would be written."""
    listed = levels.get(posixpath.basename(command.compiler) + command.level, "")
    return {
        name: f"-f{name}={value}" if value else f"-f{'no-' * (state == 'dis')}{name}"
        for name, state, value in _SETTING.findall(listed)
    }
