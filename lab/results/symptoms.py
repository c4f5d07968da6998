"""Read what a failure printed, for setting it against the other side's."""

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
_ALARM = re.compile(
    r"(?i)fail|error|wrong|mismatch|invalid|fatal|panic|abort|assert|corrupt|leak|sanitizer|fault\b|signal"
)
# What a build prints of its work. Which files it reached before it stopped is chance, and new warnings
# have a list of their own.
_BUILD_CHATTER = re.compile(
    r".* -[co] \S|  [A-Z]{2,8} +\S+$|g?make(?:\[\d+\])?: \*\*\* Waiting|In file included from |\s+from "
    r"|[^:]++: (?:In|At) |\d+ warnings? generated"
)
_WARNING_COUNT = re.compile(r"\d+ warnings? and (?=\d+ errors? generated)")
_TAP = re.compile(r" *+(?:(?:not )?ok\b|1\.\.\d)")
# The results and totals of TAP, GoogleTest, CTest, benchdnn and pytest, which the cases stand for.
_OF_A_RUNNER = re.compile(
    rf"^{_TAP.pattern}|^# Subtest|^# Looks like|^# (?:tests|pass|fail) +\d"
    r"|\[(?: RUN {6}| {7}OK |  (?:FAILED|PASSED)  |  SKIPPED | DISABLED |={10}|-{10})\] "
    r"|^Note: Google Test filter| FAILED TESTS?$"
    r"|Test +#\d+: |^ +Start +\d+: |^\t *\d+ - |^\d+% tests passed"
    r"|^\d+:[A-Z_]+ |^run: |^tests:\d|^total(?: perf)?: "
    r"|\b\d+ (?:failed|passed|errors?)\b.* in \d|\[ *\d+%\]$|^(?:FAILED|ERROR) \S+::|^([=_-])\1++ .* \1++$"
)
_PYTEST_DOTS = re.compile(r"^(?:\S+\.py |(?=[FEsxX]*+\.[^/]))[.FEsxX]*?(?=[A-Z][a-z]|[^.FEsxX]|$)")
_FRAME = re.compile(r"#\d+ +(?:0x[0-9a-f]+ in )?(.+?) \(.*?(?:( at \S+:\d+)| from \S+)?$")


def output_lines(file: Path) -> Iterator[str]:
    """The printable lines of a file. A very long one comes in pieces."""
    with file.open("rb") as stream:
        while data := stream.readline(_LONGEST_LINE):
            yield from decode(data.rstrip(b"\r\n")).split("\n")


def bounded(lines: Iterable[str], *, whole: bool = True) -> str:
    """The lines as one text. Of the middle of a flood, the alarming ones and a digest of the rest."""
    rest = iter(lines)
    kept = list(islice(rest, MOST_LINES))
    tail: deque[str] = deque()
    digest = 0
    for line in rest if whole else ():
        tail.append(line)
        if len(tail) > _TAIL:
            line = tail.popleft()
            if len(kept) < 2 * MOST_LINES and _ALARM.search(line):
                kept.append(line)
            else:
                digest += zlib.crc32(line.encode())
    return "\n".join([*kept, *([f"(further lines, with the digest {digest})"] if digest else []), *tail])


def printed(log: Path, *, whole: bool = True) -> str:
    """A log without the lab's own notes."""
    return bounded((line for line in output_lines(log) if not line.startswith(LAB_PREFIX)), whole=whole)


def with_output(suite: Symptoms, output: str, cases: Iterable[Case]) -> Symptoms:
    """Add what a suite printed beside its cases: alarms anywhere, and all that follows the last case."""
    own = {line.strip() for case in cases for run in case.symptoms for line in run.text.split("\n")}
    lines = [_PYTEST_DOTS.sub("", line) for line in output.split("\n")]
    lines = [line for line in lines if line.strip() not in own]
    results = [number for number, line in enumerate(lines) if _OF_A_RUNNER.search(line)]
    alarms = [line for line in lines if _ALARM.search(line) and not _OF_A_RUNNER.search(line)]
    if any(map(_TAP.match, lines)):
        # Its standard output is buffered, so what goes to standard error can be anywhere.
        rest = [line for line in lines if not (_OF_A_RUNNER.search(line) or line.startswith(("#", " ")))]
    else:
        rest = lines[results[-1] + 1 :] if results else lines
    return replace(suite, text="\n".join([suite.text, *alarms]), details="\n".join([suite.details, *rest]))


def of_build(build: BuildResult, log: Path) -> Symptoms:
    """What the failing step printed. The lab's notes stand before and after each step's output."""
    start = end = 0
    for number, line in enumerate(output_lines(log)):
        if line.startswith(LAB_PREFIX):
            start, end = end, number + 1
    step = islice(output_lines(log), start, end - 1) if end else output_lines(log)
    kept = (
        _WARNING_COUNT.sub("", line)
        for line in step
        if not (PROGRESS.match(line) or QUOTED_SOURCE.match(line))
        and not (_BUILD_CHATTER.match(line) and ": error" not in line)
    )
    ending = next(islice(output_lines(log), max(0, end - 1), None), "").removeprefix(LAB_PREFIX)
    return Symptoms("\n".join([bounded(kept), ending, build.signal or ""]), compare="lines")


def crash_site(backtrace: str, place: str | None) -> list[str]:
    """A line for each frame, without what differs between runs. `place` stands in for a line number."""
    frames = [match for line in backtrace.splitlines() if (match := _FRAME.match(line))]
    lines = [f"backtrace: {frame[1]}{frame[2] or ''}" for frame in frames]
    if place and frames and not frames[0][2]:
        lines[0] = f"backtrace: {place.replace('+0x', ', offset 0x')}"
    return lines
