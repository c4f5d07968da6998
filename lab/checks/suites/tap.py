"""The Test Anything Protocol, versions 12 to 14."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from lab.checks.suites.parsing import Output, ParsedRun, UniqueNames, failure, one_line
from lab.results.model import Case, Metrics, Outcome

_POINT = re.compile(r"((?:    )*+)(not )?ok(?:\s++(\d{1,9})(?!\S))?(?:\s++|$)(?:-(?:\s++|$))?(.*)")
# A `#` inside a word, as in a URL, starts no directive. One after an escaped backslash does.
_DIRECTIVE = re.compile(
    r"(?:(?<!\S)|(?<!\\)(?:\\\\)++)(?P<start>#)\s*+(?:(?P<word>skip|todo)\S*+|time=)\s*+(?P<reason>.*)",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"\\([\\#])")
_PLAN = re.compile(r"1\.\.(\d{1,9})\s*+(?:#.*)?")
_BAIL_OUT = re.compile(r"(?:    )*+bail out!(.*)", re.IGNORECASE)


@dataclass
class _Stream:
    """What one test program printed: its plan, and its test points with their numbers."""

    plan: int | None = None
    points: list[tuple[int, Case]] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        return self.plan is not None and len(self.points) >= self.plan

    @property
    def problem(self) -> str | None:
        count = len(self.points)
        if self.plan is None:
            return f"ended after {count} tests, without a plan such as `1..{count}`" if count else None
        if count != self.plan:
            return f"planned {self.plan} tests and ran {count}"
        for number, times in Counter(number for number, _ in self.points).items():
            if times > 1:
                return f"reported test {number} more than once"
            if not 1 <= number <= self.plan:
                return f"reported test {number}, which is outside its plan 1..{self.plan}"
        return None


def read_tap(output: Iterable[str]) -> ParsedRun:
    """Parse TAP. Subtests are indented, and count through their parent. One stream may follow another."""
    parsed, printed = ParsedRun(), Output()
    streams = [stream := _Stream()]
    subtests: list[Case] = []
    failing: _Stream | None = None  # its last point failed, and the diagnostics follow

    def explain_failure() -> None:
        if failing:
            number, case = failing.points[-1]
            failing.points[-1] = number, replace(_failure(case.name, printed), metrics=case.metrics)

    for line in output:
        point = _POINT.match(line)
        if point and point[1]:
            subtests.append(_case(point))
            printed.add(line)
        elif point:
            explain_failure()
            if stream.is_complete and point[3] in (None, "1"):
                streams.append(stream := _Stream())
            following = stream.points[-1][0] + 1 if stream.points else 1
            case = _with_subtests(_case(point), subtests)
            stream.points.append((int(point[3] or following), case))
            if failing or case.outcome != "failed":
                printed = Output()
            failing, subtests = stream if case.outcome == "failed" else None, []
        elif plan := _PLAN.fullmatch(line):
            if stream.plan is not None:
                streams.append(stream := _Stream())
            stream.plan = int(plan[1])
        elif bail_out := _BAIL_OUT.match(line):
            parsed.problem = one_line(f"bailed out: {_unescape(bail_out[1])}").rstrip(":")
        elif line.startswith("TAP version"):
            if stream.plan is not None:
                streams.append(stream := _Stream())
        else:
            printed.add(line)
    explain_failure()

    names = UniqueNames()
    for stream in streams:
        parsed.problem = parsed.problem or stream.problem
        for number, case in sorted(stream.points, key=lambda point: point[0]):
            parsed.cases.add(replace(case, name=names.unique(case.name or f"test {number}")))
    return parsed


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text.strip())


def _case(point: re.Match[str]) -> Case:
    """The case of a test point, named by its bare description."""
    ok, text = not point[2], point[4]
    directive = _DIRECTIVE.search(text)
    name = _unescape(text[: directive.start("start") if directive else None])
    if not (directive and directive["word"]):
        return Case(name=name, outcome="passed" if ok else "failed")
    reason = _unescape(directive["reason"])
    outcome: Outcome = "skipped"
    if directive["word"].lower() == "todo":
        # Some producers say `ok` for a TODO test that has no body.
        outcome, reason = ("skipped", f"marked TODO {reason}") if ok else ("xfailed", reason)
    return Case(name=name, outcome=outcome, reason=one_line(reason) or None)


def _with_subtests(parent: Case, subtests: list[Case]) -> Case:
    """Mark a passing `parent` skipped or xfailed if its subtests are, since it says `ok` anyway."""
    off = sum(case.outcome in ("skipped", "xfailed") for case in subtests)
    counts: Metrics | None = {"subtests_run": len(subtests) - off, "subtests_off": off} if subtests else None
    if parent.outcome != "passed" or not subtests:
        return replace(parent, metrics=counts)
    deciding = next((case for case in subtests if case.outcome == "xfailed"), None)
    if all(case.outcome == "skipped" for case in subtests):
        deciding = subtests[0]
    return replace(deciding or parent, name=parent.name, metrics=counts)


def _failure(name: str, printed: Output) -> Case:
    text = str(printed)
    notes = [words for line in text.split("\n") if (words := line.strip("#-. \t")) and "duration" not in line]
    return failure(name, text, reason=" ".join(notes[:4]) or "not ok", cause="\n".join(notes[:20]))
