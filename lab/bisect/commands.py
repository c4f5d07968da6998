"""The compiler commands that a build ran, and how those of two builds pair up."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from lab.toolchains import commands
from lab.toolchains.commands import Option

_PLUMBING = {"-o", "-c", "-S", "-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ"}
_FOR_LINKER = re.compile(
    r"-[lL].*|-Wl,.*|-(?:Xlinker|[Teuz]|shared|static.*|r?dynamic|(?:no-)?pie|fuse-ld=.*)"
)


@dataclass(frozen=True)
class Command:
    """One call of a compiler. `id` is what the launcher knows it by."""

    id: str
    build: str
    folder: str
    compiler: str
    arguments: tuple[str, ...]

    @cached_property
    def words(self) -> list[Option]:
        return list(commands.options(self.arguments))

    @cached_property
    def sources(self) -> dict[Option, str]:
        """The absolute path of each source file."""
        return {word: self._absolute(word[0]) for word in self.words if commands.is_source(word[0])}

    @property
    def output(self) -> str | None:
        return next((word[1] for word in self.words if word[0] == "-o"), None)

    @property
    def links(self) -> bool:
        return set(self.arguments).isdisjoint(commands.WITHOUT_LINKING)

    @property
    def compile_options(self) -> list[Option]:
        return [word for word in self.words if is_option(word) and not _FOR_LINKER.fullmatch(word[0])]

    @property
    def level(self) -> str:
        return next((word[0] for word in reversed(self.words) if word[0].startswith("-O")), "-O0")

    @property
    def is_clang(self) -> bool:
        return "clang" in posixpath.basename(self.compiler)

    @property
    def makes_code(self) -> bool:
        """Whether it compiles or links the project, and doesn't just ask or preprocess."""
        paths = (*self.sources.values(), self._absolute(self.output or ""))
        is_question = {*commands.QUESTIONS, "-"} & set(self.arguments)
        is_probe = any(map(commands.is_probe, (*paths, f"{self.folder}/")))
        return bool(self.sources or self.output) and not is_question and not is_probe

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))


def is_option(word: Option) -> bool:
    """Return whether `word` says how to compile, and not what to read or where to write."""
    return word[0].startswith(("-", "@")) and not is_plumbing(word)


def is_plumbing(word: Option) -> bool:
    return word[0] in _PLUMBING or word[0].startswith(("-MF", "-MT", "-MQ", "-Wp,-M"))


def flat(words: Iterable[Option]) -> list[str]:
    return [argument for word in words for argument in word]


def paired(good: Sequence[Command], bad: Sequence[Command]) -> Iterator[tuple[Command, Command]]:
    """Yield the commands that do the same job in the two builds, in the order of their sources."""
    keys: tuple[Callable[[Command], Hashable], ...] = (
        lambda one: one.id,
        lambda one: (one.folder, *one.sources.values(), one.output),
        # The two builds may be in folders, or make programs, with different names.
        lambda one: (*one.sources.values(), posixpath.basename(one.output or "")),
        lambda one: (*one.sources.values(), one.links),
    )
    pairs = []
    for key in keys:
        groups: dict[Hashable, tuple[list[Command], list[Command]]] = defaultdict(lambda: ([], []))
        for end, side in enumerate((good, bad)):
            for command in side:
                groups[command.build, key(command)][end].append(command)
        pairs += [(olds[0], news[0]) for olds, news in groups.values() if len(olds) == len(news) == 1]
        taken = {command for pair in pairs for command in pair}
        good, bad = ([command for command in side if command not in taken] for side in (good, bad))
    yield from sorted(pairs, key=lambda pair: (*pair[1].sources.values(), pair[1].id))
