"""Read what a failure printed, to compare it with the other side's."""

import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from lab.logs.excerpt_rules import PROGRESS, QUOTED_SOURCE
from lab.logs.log_blocks import LAB_PREFIX, decode
from lab.results.model import BuildResult, Case, Symptoms

MOST_LINES = 20_000
_TAIL = 1000
_LONGEST_LINE = 1 << 12

# What is kept where not every line can be compared.
_ERROR_WORD = re.compile(
    r"(?i)fail|error|wrong|mismatch|invalid|fatal|panic|abort|assert|corrupt|leak|sanitizer|fault\b|signal"
)
# What a build prints of its work. Which files it reached before it stopped is chance, and new warnings
# have a list of their own.
_BUILD_NOISE = re.compile(
    r".* -[co] \S|  [A-Z]{2,8} +\S+$|g?make(?:\[\d+\])?: \*\*\* Waiting|In file included from |\s+from "
    r"|[^:]++: (?:In|At) |\d+ warnings? generated"
)
_WARNING_COUNT = re.compile(r"\d+ warnings? and (?=\d+ errors? generated)")
_TAP = re.compile(r" *+(?:(?:not )?ok\b|1\.\.\d)")
# The results and totals of TAP, GoogleTest, CTest, Meson, benchdnn and pytest, which the cases stand for.
_RUNNER_LINE = re.compile(
    rf"^{_TAP.pattern}|^# Subtest|^# Looks like|^# (?:tests|pass|fail) +\d"
    r"|\[(?: RUN {6}| {7}OK |  (?:FAILED|PASSED)  |  SKIPPED | DISABLED |={10}|-{10})\] "
    r"|^Note: Google Test filter| FAILED TESTS?$"
    r"|Test +#\d+: |^ +Start +\d+: |^\t *\d+ - |^\d+% tests passed"
    r"|^ *\d+/\d+ .* [A-Z]{2,} +(?:\d+\.\d+s|$)|^>>> |^▶ "
    r"|^\d+:[A-Z_]+ |^run: |^tests:\d|^total(?: perf)?: "
    r"|\b\d+ (?:failed|passed|errors?)\b.* in \d|\[ *\d+%\]$|^(?:FAILED|ERROR) \S+::|^([=_-])\1++ .* \1++$"
)
_PYTEST_DOTS = re.compile(r"^(?:\S+\.py |(?=[FEsxX]*+\.[^/]))[.FEsxX]*?(?=[A-Z][a-z]|[^.FEsxX]|$)")
_FRAME = re.compile(r"#\d+ +(?:0x[0-9a-f]+ in )?(.+?) \(.*?(?:( at \S+:\d+)| from \S+)?$")


def output_lines(file: Path) -> Iterator[str]:
    """Yield the printable lines of `file`. A very long line comes in pieces."""
    with file.open("rb") as stream:
        while data := stream.readline(_LONGEST_LINE):
            yield from decode(data.rstrip(b"\r\n")).split("\n")


def bounded(lines: Iterable[str], *, whole: bool = True) -> str:
    """Join `lines`. Of the middle of a very long output, keep the error lines and a digest of the rest."""
    rest = iter(lines)
    kept = list(islice(rest, MOST_LINES))
    tail: deque[str] = deque()
    digest = 0
    for line in rest if whole else ():
        tail.append(line)
        if len(tail) > _TAIL:
            line = tail.popleft()
            if len(kept) < 2 * MOST_LINES and _ERROR_WORD.search(line):
                kept.append(line)
            else:
                digest += zlib.crc32(line.encode())
    return "\n".join([*kept, *([f"(further lines, with the digest {digest})"] if digest else []), *tail])


def printed(log: Path, *, whole: bool = True) -> str:
    """Return the text of `log` without the lab's own notes."""
    return bounded((line for line in output_lines(log) if not line.startswith(LAB_PREFIX)), whole=whole)


def with_output(suite: Symptoms, output: str, cases: Iterable[Case]) -> Symptoms:
    """Add to `suite` what it printed outside its cases: error lines, and all that follows the last case."""
    own = {line.strip() for case in cases for run in case.symptoms for line in run.text.split("\n")}
    lines = [_PYTEST_DOTS.sub("", line) for line in output.split("\n")]
    lines = [line for line in lines if line.strip() not in own]
    results = [number for number, line in enumerate(lines) if _RUNNER_LINE.search(line)]
    errors = [line for line in lines if _ERROR_WORD.search(line) and not _RUNNER_LINE.search(line)]
    if any(map(_TAP.match, lines)):
        # Its standard output is buffered, so what goes to standard error can be anywhere.
        rest = [line for line in lines if not (_RUNNER_LINE.search(line) or line.startswith(("#", " ")))]
    else:
        rest = lines[results[-1] + 1 :] if results else lines
    return replace(suite, text="\n".join([suite.text, *errors]), details="\n".join([suite.details, *rest]))


def of_build(build: BuildResult, log: Path) -> Symptoms:
    """Return what the failing step printed, which lies between the last two of the lab's notes in `log`."""
    start = end = 0
    for number, line in enumerate(output_lines(log)):
        if line.startswith(LAB_PREFIX):
            start, end = end, number + 1
    step = islice(output_lines(log), start, end - 1) if end else output_lines(log)
    kept = (
        _WARNING_COUNT.sub("", line)
        for line in step
        if not (PROGRESS.match(line) or QUOTED_SOURCE.match(line))
        and not (_BUILD_NOISE.match(line) and ": error" not in line)
    )
    ending = next(islice(output_lines(log), max(0, end - 1), None), "").removeprefix(LAB_PREFIX)
    return Symptoms("\n".join([bounded(kept), ending, build.signal or ""]), compare="lines")


def crash_site(backtrace: str, place: str | None) -> list[str]:
    """Return a line for each frame, without addresses. `place` stands in for a missing line number."""
    frames = [match for line in backtrace.splitlines() if (match := _FRAME.match(line))]
    lines = [f"backtrace: {frame[1]}{frame[2] or ''}" for frame in frames]
    if place and frames and not frames[0][2]:
        lines[0] = f"backtrace: {place.replace('+0x', ', offset 0x')}"
    return lines
