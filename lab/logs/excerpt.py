"""Find the first real error in a log."""

import io
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from lab.logs import excerpt_headlines, excerpt_signals
from lab.logs.excerpt_rules import (
    CMAKE,
    COMPLAINT,
    DIAGNOSTIC,
    MAKE_STATUS,
    PROGRESS,
    QUOTED_SOURCE,
    RULES,
    SANITIZER,
    STARVED,
    UNDEFINED_BEHAVIOUR,
    Rank,
    Rule,
)
from lab.logs.excerpt_signals import signal_in
from lab.logs.log_blocks import LAB_PREFIX, REACH, Block, blocks, decode
from lab.logs.signature import normalize
from lab.system.text import shorten

MAX_CHARACTERS = 6000
_WIDTH = 400
_WINDOW = 1 << 16
_LINES_ABOVE, _LINES_BELOW, _LINES_OF_TAIL = 20, 30, 30
_MATCHES_PER_RULE = 2000
_CAUSES = 20
_MANGLED_SECTION = re.compile(r"(:\(\.[a-z.]+)\._Z[\w.$\[\]]++")
_WORDS = frozenset(word for rule in RULES for word in rule.words) | frozenset(excerpt_signals.WORDS)


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    text: str
    """The first real error with its context, or the log's tail if none is recognised."""
    line: int | None = None
    """Where the error is in the whole file, counting from 1."""
    headline: str | None = None
    sanitizer: str | None = None
    """The headline of a sanitizer's report, which says more than the exit status that follows it."""
    cause: str = ""
    """The error lines alone, in an order that doesn't depend on scheduling: what a signature is made from."""
    signal: str | None = None
    """What the log says that a process died of."""
    lab_fault: str | None = None
    """Set if the log shows the lab's trouble rather than the software's."""


def find_excerpt(log: Path, start: int = 0) -> Excerpt:
    """The excerpt of what `log` holds from byte `start` on. A log that was never written has an empty one."""
    try:
        with log.open("rb") as file:
            return _find(file, start)
    except FileNotFoundError:
        return Excerpt(text="")


def excerpt_of(output: str) -> Excerpt:
    """The excerpt of output that is already in memory, such as one test's."""
    return _find(io.BytesIO(output.encode(errors="replace")), 0)


@dataclass(frozen=True)
class _Hit:
    """An error line, with the lines around it."""

    position: tuple[int, int]
    number: int
    above: list[str]
    line: str
    below: list[str]


@dataclass
class _Search:
    file: BinaryIO
    start: int
    first: dict[Rule, _Hit] = field(default_factory=dict)
    causes: dict[Rule, set[str]] = field(default_factory=lambda: defaultdict(set))
    matches: Counter[Rule] = field(default_factory=Counter)
    death: _Hit | None = None

    def read(self, block: Block) -> None:
        words = block.holds(_WORDS)
        if not words:
            return
        for rule in RULES:
            present = [word for word in rule.words if word in words]
            if present and self._matters(rule):
                self._apply(rule, block, _spans(block, present))
        if self.death is None:
            for span in _spans(block, words.intersection(excerpt_signals.WORDS)):
                if signal_in(line := block.text(*span)) and not QUOTED_SOURCE.match(line):
                    self.death = self._hit(block, span)
                    break

    def _matters(self, rule: Rule) -> bool:
        best = min((found.rank for found in self.first), default=Rank.SUMMARY)
        return rule.rank <= max(best, Rank.CERTAIN) and self.matches[rule] < _MATCHES_PER_RULE

    def _apply(self, rule: Rule, block: Block, spans: list[tuple[int, int]]) -> None:
        for start, end in spans:
            line = block.text(start, end)
            match = rule.pattern.match(line)
            if not match or QUOTED_SOURCE.match(line):
                continue
            status = MAKE_STATUS.search(block.data, end, end + REACH)
            if status and status[1]:  # make was told to ignore this command's failure
                continue
            if rule not in self.first:
                self.first[rule] = self._hit(block, (start, end))
            message = _message(rule, _lines(block.text(end, end + REACH))[1:]) if rule.message else []
            cause = match.groupdict().get("cause") or line
            self.causes[rule].add("\n".join([cause, *message]))
            self.matches[rule] += 1
            if self.matches[rule] >= _MATCHES_PER_RULE:
                return

    def _hit(self, block: Block, span: tuple[int, int]) -> _Hit:
        start, end = span
        above = _read(self.file, max(self.start, block.start - _WINDOW), block.start) + block.data[1:start]
        below = block.data[end : end + _WINDOW] + _read(self.file, block.end, block.end + _WINDOW)
        return _Hit(
            position=(block.start, start),
            number=block.line_number(start),
            above=_lines(decode(above[-_WINDOW:]))[:-1],
            line=block.text(start, end),
            below=_lines(decode(below[:_WINDOW]))[1:],
        )


def _spans(block: Block, words: Iterable[bytes]) -> list[tuple[int, int]]:
    return sorted({span for word in words for span in block.lines_with(word)})


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(max(0, end - start))


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if not line.startswith(LAB_PREFIX)]


def _find(file: BinaryIO, start: int) -> Excerpt:
    search = _Search(file, start)
    for block in blocks(file, start):
        search.read(block)
    found = search.first
    if DIAGNOSTIC in found:
        found = {rule: hit for rule, hit in found.items() if rule not in STARVED}
    signal = signal_in(search.death.line) if search.death else None
    if not found:
        return _without_error(file, start, search.death, signal)

    rule = min(found, key=lambda rule: (rule.rank, found[rule].position))
    hit = found[rule]
    causes = {
        normalize(cause) for other in found if other.rank == rule.rank for cause in search.causes[other]
    }
    if rule.rank == Rank.SUMMARY and not rule.message:
        causes = {normalize(hit.line), _last_words(_since_make_spoke(hit.above))}
    headline = _headline(rule, hit)
    reports = (_headline(one, found[one]) for one in (SANITIZER, UNDEFINED_BEHAVIOUR) if one in found)
    return Excerpt(
        text=_with_context(hit, rule.lead, rule.trail),
        line=hit.number,
        headline=headline,
        sanitizer=next(reports, None),
        cause="\n".join(_around_error(cause) for cause in sorted(causes)[:_CAUSES]),
        signal=signal,
        lab_fault=f"{rule.lab_fault} ({headline})" if rule.lab_fault else None,
    )


def _headline(rule: Rule, hit: _Hit) -> str:
    if rule is SANITIZER:
        parts = excerpt_headlines.of_sanitizer(hit.line, hit.below)
    elif rule is CMAKE:
        parts = excerpt_headlines.of_cmake(hit.line, hit.below)
    else:
        parts = [hit.line, *(_message(rule, hit.below)[:1] if rule.rank != Rank.SUMMARY else [])]
    return _around_error(" ".join(_brief(part.strip()) for part in parts))


def _without_error(file: BinaryIO, start: int, death: _Hit | None, signal: str | None) -> Excerpt:
    if death:
        return Excerpt(
            text=_with_context(death, re.compile(""), None),
            line=death.number,
            headline=_around_error(death.line.strip()),
            cause=_last_words([*death.above, death.line.partition("qemu: uncaught")[0]]),
            signal=signal,
        )
    size = file.seek(0, os.SEEK_END)
    tail = _lines(decode(_read(file, max(start, size - _WINDOW), size)).rstrip())[-_LINES_OF_TAIL:]
    shown = _fit([line if len(line) <= _WIDTH else "…" + line[1 - _WIDTH :] for line in reversed(tail)])
    return Excerpt(text="\n".join(reversed(shown)).strip("\n"), cause=_last_words(tail))


def _last_words(lines: list[str]) -> str:
    """The best guess at a cause. A death is left out: QEMU and each shell word it differently."""
    said = [
        line for line in lines[-_LINES_OF_TAIL:] if line and not signal_in(line) and not PROGRESS.match(line)
    ]
    chosen = [line for line in said if COMPLAINT.search(line)][-5:] or said[-3:]
    return normalize("\n".join(line[-_WIDTH:] for line in chosen))


def _since_make_spoke(lines: list[str]) -> list[str]:
    return list(takewhile(lambda line: not MAKE_STATUS.match(line.encode()), reversed(lines)))[::-1]


def _message(rule: Rule, below: list[str]) -> list[str]:
    if rule.rank == Rank.SUMMARY:
        below = below[1:]  # ninja repeats the command, whose flags differ between CPUs
    return list(takewhile(rule.message.match, below[:8])) if rule.message else []


def _brief(line: str) -> str:
    """The linker names a C++ function's section before its error, and the function itself a line above."""
    return _MANGLED_SECTION.sub(r"\1…", line)


def _around_error(line: str) -> str:
    """Cut a long line so that its error stays in view."""
    if len(line) > _WIDTH and (word := COMPLAINT.search(line)) and word.start() > _WIDTH // 2:
        line = "…" + line[word.start() - _WIDTH // 4 :]
    return shorten(line, _WIDTH)


def _with_context(hit: _Hit, lead: re.Pattern[str] | None, trail: re.Pattern[str] | None) -> str:
    above = _belonging(hit.above[::-1], lead)
    if len(above) > _LINES_ABOVE:  # the top of a chain says which file was being compiled
        above = [*above[: _LINES_ABOVE - 7], "…", *above[-6:]]
    above = _fit([shorten(line, _WIDTH) for line in above], MAX_CHARACTERS // 2)[::-1]
    below = _belonging(hit.below, trail)[:_LINES_BELOW]
    lines = [*above, _around_error(_brief(hit.line)), *(shorten(_brief(line), _WIDTH) for line in below)]
    return "\n".join(_fit(lines)).strip("\n")


def _belonging(lines: list[str], pattern: re.Pattern[str] | None) -> list[str]:
    """The nearest lines that go with an error, without the progress that parallel jobs print between them."""
    others = [line for line in lines[:200] if not PROGRESS.match(line)]
    return list(takewhile(lambda line: pattern.match(line[:REACH]), others)) if pattern else others[:6]


def _fit(lines: list[str], room: int = MAX_CHARACTERS) -> list[str]:
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return lines[:count]
    return lines
