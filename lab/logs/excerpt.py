"""Find the first real error in a log."""

import io
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from lab.logs import excerpt_headlines, excerpt_signals
from lab.logs import excerpt_rules as rules
from lab.logs.excerpt_rules import Rank, Rule
from lab.logs.excerpt_signals import signal_in
from lab.logs.log_blocks import LAB_PREFIX, REACH, Block, blocks, decode
from lab.logs.signature import normalize
from lab.logs.tables import failed_rows
from lab.system.text import shorten

MAX_CHARACTERS = 6000
_WIDTH = 400
_WINDOW = 1 << 16
_LINES_ABOVE, _LINES_BELOW, _LINES_OF_TAIL, _LINES_OF_TABLE = 20, 30, 30, 2000
_MATCHES_PER_RULE = 2000
_CAUSES = 20
_QUOTED, _LINES_QUOTED = 160, 4
_RELAYED = "CalledProcessError: "
"""This exception tells only how a child ended."""
_NAMED_ERROR = re.compile(r"(?i)(?:\S+ )?error:")
_MANGLED_SECTION = re.compile(r"(:\(\.[a-z.]+)\._Z[\w.$\[\]]++")
_HEADLINES = {
    rules.SANITIZER: excerpt_headlines.of_sanitizer,
    rules.CMAKE: excerpt_headlines.of_cmake,
    rules.RUSTC: excerpt_headlines.of_rustc,
    rules.CARGO: excerpt_headlines.of_cargo,
    rules.GTEST: excerpt_headlines.of_gtest,
    rules.DIFF: excerpt_headlines.of_diff,
    rules.PANIC: excerpt_headlines.of_panic,
}
_WORDS = frozenset(word for rule in rules.RULES for word in rule.words) | frozenset(excerpt_signals.WORDS)


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """The part of a log that explains a failure, and what it shows."""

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
    rule: Rule | None = None
    """The one that recognised the error."""
    last_words: str | None = None
    """What was printed last, if that is no routine line. An uncertain error may be one that is expected."""
    row: str | None = None
    """What did not pass in a table of results, where no error is recognised."""

    @property
    def message(self) -> str | None:
        """The error's line, or else the last line that speaks of one."""
        if self.row:
            return self.row
        if self.rule and self.rule.rank != Rank.SUMMARY:
            return self.headline
        lines = (line for line in reversed(_own_lines(self.text.split("\n"))) if not rules.PASS.match(line))
        errors = list(filter(rules.ERROR_WORD.search, lines))
        return min(errors, key=lambda line: bool(rules.SAYS_LITTLE.match(line)), default=None)

    @property
    def said(self) -> str | None:
        """The message, or else all of a short output, since any of its lines may be the one."""
        message, last = self.message, None if self.row else self.last_words
        if message and last and last not in message and message not in last:
            says_little = rules.SAYS_LITTLE.match(message) or rules.ENDING.match(message)
            return last if says_little else f"{shorten(message, _QUOTED // 2)} … {last}"
        lines = _own_lines(self.text.split("\n"))
        quoted = f'it printed "{" / ".join(lines)}"'
        is_short = 0 < len(lines) <= _LINES_QUOTED and len(quoted) <= _QUOTED
        # Buffering moves standard error, so an error that the test provokes may come after its complaint.
        if is_short and lines[1:] and self.headline == last == lines[-1] and _NAMED_ERROR.match(last):
            return quoted
        return message or (quoted if is_short and not self.headline else last and f'it last printed "{last}"')

    @property
    def of_step(self) -> str | None:
        """The error of a build's step. Make and Ninja say only which command failed."""
        is_summary = self.rule and self.rule.rank == Rank.SUMMARY
        message = self.message if is_summary else None
        return message if message and not rules.SAYS_LITTLE.match(message) else self.headline

    def explain(self, ending: str, signal: str | None = None) -> str:
        """Put the software's own message before an `ending` such as "exit status 1", if it left one."""
        # A program that aborts has said why. One that crashes has not.
        has_said = not signal or (signal == "SIGABRT" and self.rule and self.rule.rank == Rank.CERTAIN)
        message = self.sanitizer or (self.said if has_said else None)
        return f"{shorten(message, _QUOTED)} ({ending})" if message else ending


def find_excerpt(log: Path, start: int = 0) -> Excerpt:
    """Return the excerpt of `log` from byte `start` on. It is empty if the log was never written."""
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
    """The state of one pass over a log: each rule's first match and causes, and the first crash."""

    file: BinaryIO
    start: int
    first: dict[Rule, _Hit] = field(default_factory=dict)
    causes: dict[Rule, set[str]] = field(default_factory=lambda: defaultdict(set))
    matches: Counter[Rule] = field(default_factory=Counter)
    crash: _Hit | None = None

    def read(self, block: Block) -> None:
        words = block.holds(_WORDS)
        if not words:
            return
        for rule in rules.RULES:
            present = [word for word in rule.words if word in words]
            if present and self._matters(rule):
                self._apply(rule, block, block.lines_with(present))
        if self.crash is None:
            for span in block.lines_with(words.intersection(excerpt_signals.WORDS)):
                if signal_in(line := block.text(*span)) and not rules.QUOTED_SOURCE.match(line):
                    self.crash = self._hit(block, span)
                    break

    def _matters(self, rule: Rule) -> bool:
        best = min((found.rank for found in self.first), default=Rank.SUMMARY)
        return rule.rank <= max(best, Rank.CERTAIN) and self.matches[rule] < _MATCHES_PER_RULE

    def _apply(self, rule: Rule, block: Block, spans: list[tuple[int, int]]) -> None:
        for start, end in spans:
            if rule.skip and (skipped := re.compile(rule.skip + b"(?P<line>.*)").match(block.data, start)):
                start, end = skipped.span("line")
            line = block.text(start, end)
            match = rule.pattern.match(line)
            if not match or rules.QUOTED_SOURCE.match(line):
                continue
            status = rules.MAKE_STATUS.search(block.data, end, end + REACH)
            if status and status[1]:  # make was told to ignore this command's failure
                continue
            message = _message(rule, _lines(block.text(end, end + REACH))[1:]) if rule.message else []
            if rule.needs and not re.search(rule.needs, block.text(end, end + REACH)):
                continue
            if rule not in self.first:
                self.first[rule] = self._hit(block, (start, end))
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


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(max(0, end - start))


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if not line.startswith(LAB_PREFIX)]


def _find(file: BinaryIO, start: int) -> Excerpt:
    found = _by_rules(file, start)
    says_no_more = (
        not found.rule or found.rule.rank == Rank.SUMMARY or rules.ENDING.match(found.headline or "")
    )
    is_unexplained = says_no_more and not found.signal
    failed = failed_rows(_own_lines(_tail(file, start, _LINES_OF_TABLE))) if is_unexplained else None
    if not failed:
        return found
    hidden = [row for row in failed.rows if row not in found.text]
    return replace(found, row=str(failed), text="\n".join([*hidden, *["…"] * bool(hidden), found.text]))


def _by_rules(file: BinaryIO, start: int) -> Excerpt:
    search = _Search(file, start)
    for block in blocks(file, start):
        search.read(block)
    found = search.first
    signal = signal_in(search.crash.line) if search.crash else None
    if not found:
        return _without_error(file, start, search.crash, signal)

    rule = min(found, key=lambda rule: (rule.rank, found[rule].position))
    hit = found[rule]
    causes = {
        normalize(cause) for other in found if other.rank == rule.rank for cause in search.causes[other]
    }
    if rule.rank == Rank.SUMMARY and not rule.message:
        causes = {normalize(hit.line), _guess_cause(_after_make_status(hit.above))}
    headline = _headline(rule, hit)
    reports = (_headline(one, found[one]) for one in rules.SANITIZERS if one in found)
    text = _with_context(hit, rule.lead, rule.trail)
    last = _last_words(_tail(file, start)) if rule.rank == Rank.VAGUE and rule is not rules.DIFF else None
    if _RELAYED in hit.line and (child := _last_words(_before_traceback(hit.above))):
        headline, text = f"{child}; {headline}", f"{child}\n{text}"
    return Excerpt(
        text=f"{text}\n…\n{last}" if last and last not in text else text,
        last_words=last,
        line=hit.number,
        headline=headline,
        sanitizer=next(reports, None),
        cause="\n".join(_around_error(cause) for cause in sorted(causes)[:_CAUSES]),
        signal=signal,
        rule=rule,
    )


def _headline(rule: Rule, hit: _Hit) -> str:
    if rule in _HEADLINES:
        parts = _HEADLINES[rule](hit.line, hit.below)
    else:
        parts = [hit.line, *(_message(rule, hit.below)[:1] if rule.rank != Rank.SUMMARY else [])]
        if not parts[1:] and hit.line.rstrip().endswith(":"):
            parts += [line for line in hit.below if line.strip()][:1]
        if later := excerpt_headlines.last_of_chain(hit.below):
            parts = [later, f"(after {hit.line.strip()})"]
    return _around_error(" ".join(_brief(part.strip()) for part in parts))


def _without_error(file: BinaryIO, start: int, crash: _Hit | None, signal: str | None) -> Excerpt:
    if crash:
        return Excerpt(
            text=_with_context(crash, re.compile(""), None),
            line=crash.number,
            headline=_around_error(crash.line.strip()),
            cause=_guess_cause([*crash.above, crash.line.partition("qemu: uncaught")[0]]),
            signal=signal,
        )
    tail = _tail(file, start)
    shown = _fit([line if len(line) <= _WIDTH else "…" + line[1 - _WIDTH :] for line in reversed(tail)])
    text = "\n".join(reversed(shown)).strip("\n")
    return Excerpt(text=text, cause=_guess_cause(tail), last_words=_last_words(tail))


def _tail(file: BinaryIO, start: int, most: int = _LINES_OF_TAIL) -> list[str]:
    size = file.seek(0, os.SEEK_END)
    return _lines(decode(_read(file, max(start, size - _WINDOW), size)).rstrip())[-most:]


def _own_lines(lines: list[str]) -> list[str]:
    return [line for line in map(str.strip, lines) if line and not rules.ENDING.match(line)]


def _last_words(lines: list[str]) -> str | None:
    """Return the last line that says something, unless others start alike, as lines of progress do."""
    lines = _own_lines(lines)
    starts = Counter(re.sub(r"\d+", "", line.split()[0]) for line in lines)
    last = next((line for line in reversed(lines) if not rules.SAYS_LITTLE.match(line)), None)
    is_routine = not last or starts[re.sub(r"\d+", "", last.split()[0])] > 1 or rules.PROGRESS.match(last)
    return shorten(last, _QUOTED) if last and not is_routine and not signal_in(last) else None


def _before_traceback(above: list[str]) -> list[str]:
    starts = [number for number, line in enumerate(above) if line.startswith("Traceback (most")]
    return above[: starts[-1]][-2:] if starts else []


def _guess_cause(lines: list[str]) -> str:
    """Guess a cause from the last lines. Crash messages are left out: QEMU and each shell differ."""
    tail = [line for line in lines[-_LINES_OF_TAIL:] if line and not signal_in(line)]
    tail = [line for line in tail if not rules.PROGRESS.match(line)]
    chosen = [line for line in tail if rules.ERROR_WORD.search(line)][-5:] or tail[-3:]
    return normalize("\n".join(line[-_WIDTH:] for line in chosen))


def _after_make_status(lines: list[str]) -> list[str]:
    return list(takewhile(lambda line: not rules.MAKE_STATUS.match(line.encode()), reversed(lines)))[::-1]


def _message(rule: Rule, below: list[str]) -> list[str]:
    if rule.rank == Rank.SUMMARY:
        below = below[1:]  # ninja repeats the command, whose flags differ between CPUs
    return list(takewhile(rule.message.match, below[:8])) if rule.message else []


def _brief(line: str) -> str:
    """Cut the mangled section name from a linker error. The line above names the function anyway."""
    return _MANGLED_SECTION.sub(r"\1…", line)


def _around_error(line: str) -> str:
    """Cut a long line so that its error stays in view."""
    if len(line) > _WIDTH and (word := rules.ERROR_WORD.search(line)) and word.start() > _WIDTH // 2:
        line = "…" + line[word.start() - _WIDTH // 4 :]
    return shorten(line, _WIDTH)


def _with_context(hit: _Hit, lead: re.Pattern[str] | None, trail: re.Pattern[str] | None) -> str:
    above = _related(hit.above[::-1], lead)
    if len(above) > _LINES_ABOVE:  # the top of a chain says which file was being compiled
        above = [*above[: _LINES_ABOVE - 7], "…", *above[-6:]]
    above = _fit([shorten(line, _WIDTH) for line in above], MAX_CHARACTERS // 2)[::-1]
    below = _related(hit.below, trail)[:_LINES_BELOW]
    lines = [*above, _around_error(_brief(hit.line)), *(shorten(_brief(line), _WIDTH) for line in below)]
    return "\n".join(_fit(lines)).strip("\n")


def _related(lines: list[str], pattern: re.Pattern[str] | None) -> list[str]:
    """Return the nearest `lines` that belong to an error, without the progress lines of parallel jobs."""
    others = [line for line in lines[:200] if not rules.PROGRESS.match(line)]
    return list(takewhile(lambda line: pattern.match(line[:REACH]), others)) if pattern else others[:6]


def _fit(lines: list[str], room: int = MAX_CHARACTERS) -> list[str]:
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return lines[:count]
    return lines
