"""`meson test`, read from its testlog.json. Its JUnit file drops a crash after a test's last subtest."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.checks.suites import frameworks
from lab.checks.suites.gtest import read_gtest
from lab.checks.suites.parsing import CUT_SHORT, SUBTEST_FAILED, Output, ParsedRun, UniqueNames, failure
from lab.checks.suites.tap import read_tap
from lab.results.model import Case, Fact
from lab.runtimes.entry import signal_name

_PASSES = ("OK", "EXPECTEDFAIL", "SKIP", "IGNORED")
_REASONS = {"TIMEOUT": "timed out", "UNEXPECTEDPASS": "passed, but has should_fail"}
_LINE = re.compile(
    r" *(\d+)/\d+ (.+?) +(?:RUNNING *$|"
    rf"({'|'.join(_PASSES)}|FAIL|ERROR|TIMEOUT|UNEXPECTEDPASS|INTERRUPT) +(\d+\.\d+)s(?: +(.*))?$)"
)
_FRAMING = re.compile(r">>> |[-―]{8}|std(?:out|err):$|$")


@dataclass(frozen=True)
class Test:
    """A test as Meson's introspection describes it."""

    project: str
    name: str
    protocol: str = "exitcode"

    @property
    def case(self) -> str:
        return f"{self.project}.{self.name}" if self.project not in ("", self.name) else self.name


class Tests:
    """A project's tests, by the names that Meson prints. Those change as soon as a second suite is added."""

    def __init__(self, introspection: Iterable[Path]) -> None:
        self._by_name: dict[str, list[Test]] = {}
        self.programs: set[str] = set()
        """Those that are run with no arguments."""
        self.commands = ""
        """A line for each test, with its command, a tab and its case's name."""
        for file in introspection:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for entry in json.loads(file.read_bytes()):
                    test = Test(entry["suite"][0].partition(":")[0], entry["name"], entry["protocol"])
                    self._by_name.setdefault(test.name, []).append(test)
                    self.commands += f"{' '.join(entry['cmd'])}\t{test.case}\n"
                    self.programs.update(entry["cmd"] if len(entry["cmd"]) == 1 else ())

    def shown_as(self, shown: str) -> Test:
        # The name comes last, after its project and suites.
        for start in (0, *(match.end() for match in re.finditer(" / |:", shown))):
            if tests := self._by_name.get(shown[start:]):
                words = re.split("[ :]", shown[:start])
                return next((test for test in tests if test.project in words), tests[0])
        return Test("", shown)


def read_console(output: Iterable[str], tests: Tests) -> ParsedRun:
    """Parse what `meson test --verbose` has printed so far. Meson writes its log only at the end."""
    parsed, numbering, names = ParsedRun(), UniqueNames(), dict[str, str]()
    for line, printed in _with_outputs(output):
        number, test, result = line[1], tests.shown_as(line[2]), line[3]
        name = names[number] = names.get(number) or numbering.unique(test.case)
        if result is None:
            parsed.running[name] = ""
            continue
        parsed.running.pop(name, None)
        signal = re.search(r"killed by signal \d+ (SIG\w+)", line[5] or "")
        ending = f"killed by {signal[1]}" if signal else line[5]
        case = _case(name, result, ending, str(printed), float(line[4]), signal and signal[1])
        lacks_details = case.outcome == "failed" or test.protocol != "exitcode"
        parsed.cases.add(replace(case, facts=(*case.facts, Fact("provisional"))) if lacks_details else case)
    return parsed


def _with_outputs(output: Iterable[str]) -> list[tuple[re.Match[str], Output]]:
    """Return each test's lines of status. Its output lies between them if it runs alone, and else after."""
    found: list[tuple[re.Match[str], Output]] = []
    for text in output:
        if line := _LINE.match(text):
            is_second = found and found[-1][0][1] == line[1]
            found.append((line, found[-1][1] if is_second else Output()))
        elif found and not _FRAMING.match(text):
            found[-1][1].add(text)
    return found


def read_logs(logs: Sequence[Path], tests: Tests) -> ParsedRun:
    parsed, numbering = ParsedRun(), UniqueNames()
    try:
        entries = [json.loads(line) for log in logs for line in log.read_bytes().splitlines()]
        for entry in sorted(entries, key=lambda entry: entry["starttime"]):
            test = tests.shown_as(entry["name"])
            parsed.split(*_cases(numbering.unique(test.case), test, entry))
    except (ValueError, LookupError, TypeError, AttributeError):
        parsed.problem = "wrote a damaged log"
    return parsed


def _cases(name: str, test: Test, entry: dict[str, Any]) -> Iterator[Case]:
    """Yield the case of a test, and then those of its subtests."""
    result, status, stdout = entry["result"], entry["returncode"] or 0, entry["stdout"].split("\n")
    readers: dict[str, Callable[[list[str]], ParsedRun]] = {"tap": read_tap, "gtest": read_gtest}
    has_subtests = test.protocol in readers and result not in ("EXPECTEDFAIL", "UNEXPECTEDPASS")
    subtests = readers[test.protocol](stdout) if has_subtests else ParsedRun()
    printed, signal = Output(), signal_name(-status) if status < 0 and result != "TIMEOUT" else None
    for line in (*stdout, *entry.get("stderr", "").split("\n")):
        printed.add(line)
    ending = f"killed by {signal}" if signal else f"exit status {status}" if status else subtests.problem
    case = _case(name, result, ending, str(printed), entry["duration"], signal)
    if case.outcome == "failed" and status > 0 and result != "TIMEOUT":
        case = replace(case, exit_status=status)
    if test.protocol == "exitcode":
        yield from frameworks.cases_of(case, stdout)
        return
    if subtests.problem or subtests.running:
        case = replace(case, facts=CUT_SHORT) if case.outcome == "failed" else case
    elif (
        not signal and result != "TIMEOUT" and any(one.outcome == "failed" for one in subtests.cases.values())
    ):
        case = failure(name, "", reason=SUBTEST_FAILED, seconds=case.seconds)
    yield case
    yield from (replace(one, name=f"{name}.{one.name}") for one in subtests.cases.values())


def _case(
    name: str, result: str, ending: str | None, printed: str, seconds: float, signal: str | None = None
) -> Case:
    facts = (Fact("inverted", "should_fail"),) if result in ("EXPECTEDFAIL", "UNEXPECTEDPASS") else ()
    if result in ("SKIP", "IGNORED"):
        return Case(name=name, outcome="skipped")
    if result in _PASSES:
        return Case(name=name, outcome="passed", seconds=seconds, facts=facts)
    reason = _REASONS.get(result)
    return failure(name, printed, reason=reason, ending=ending, signal=signal, seconds=seconds, facts=facts)
