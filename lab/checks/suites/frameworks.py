"""The cases inside a GoogleTest, Catch2 or doctest program that a suite runs as one test."""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from html import unescape
from pathlib import Path

from lab.checks.kind import Cell
from lab.checks.suites.gtest import read_gtest
from lab.checks.suites.parsing import CUT_SHORT, SUBTEST_FAILED, Output, ParsedRun, UniqueNames, failure
from lab.results.model import Case

HOOK = Path(__file__).with_name("framework_hook")
LAUNCH = "sh /lab/in/frameworks/launch.sh"

_SIGNS = "gtest_list_tests|_ZN7testing8internal|dt-reporters=|_ZN5Catch7AutoReg| is a Catch2? v"
_START = re.compile(r'<TestCase name="([^"]*)"(.*)')
_RESULT = re.compile(r'<OverallResult success="(\w+)"(?: skips="(\d+)")?|<OverallResultsAsserts (.*)')
_TAG = re.compile(
    r'<(?:Expression|Failure|Exception|FatalErrorCondition)\b[^>]*filename="([^"]*)" line="(\d+)"'
)


def with_cases(programs: Collection[str], cell: Cell) -> set[str]:
    """Return those of the cell's `programs` that are made with one of the frameworks."""
    if not programs:
        return set()
    found = cell.ask(f"grep -laE {shlex.quote(_SIGNS)} -- {shlex.join(sorted(programs))}")
    return set(found.splitlines()).intersection(programs)


def cases_of(test: Case, output: Sequence[str]) -> list[Case]:
    """Return `test`, and then the cases that its `output` shows, each as `TEST.CASE`."""
    is_inverted = any(fact.kind == "inverted" for fact in test.facts)
    if is_inverted or test.outcome not in ("passed", "failed"):
        return [test]
    parsed = _read_xml(output) if any(map(_START.search, output)) else read_gtest(output)
    for name, printed in parsed.running.items() if test.outcome == "failed" else ():
        ending = f"killed by {test.signal}" if test.signal else None
        reason = None if ending or test.exit_status else test.reason
        parsed.cases.add(
            failure(
                name, printed, reason=reason, ending=ending, signal=test.signal, exit_status=test.exit_status
            )
        )
    failed = [case for case in parsed.cases.values() if case.outcome == "failed"]
    if test.outcome == "passed" and failed:
        return [test]  # Its runner knows better, as with a test of the framework itself.
    if parsed.running or parsed.problem or (failed and test.signal):
        test = replace(test, facts=CUT_SHORT) if test.outcome == "failed" else test
    elif failed:
        test = failure(test.name, "", reason=SUBTEST_FAILED, seconds=test.seconds)
    return [test, *(replace(case, name=f"{test.name}.{case.name}") for case in parsed.cases.values())]


def _read_xml(output: Iterable[str]) -> ParsedRun:
    """Parse Catch2's or doctest's XML by its lines. A crash cuts it short, and tests print into it."""
    parsed, names, printed = ParsedRun(), UniqueNames(), Output()
    name = None
    for line in output:
        if start := _START.search(line):
            name, printed = names.unique(unescape(start[1])), Output()
            if 'skipped="true"' in start[2]:
                parsed.cases.add(Case(name=name, outcome="skipped"))
                name = None
        elif name is None:
            continue
        elif result := _RESULT.search(line):
            said = dict(re.findall(r'(\w+)="([^"]*)"', result[3] or ""))
            passed = (
                result[1] or said.get("test_case_success", str(said.get("failures") == "0"))
            ).lower() == "true"
            is_skipped = passed and result[2] not in (None, "0")
            case = Case(name=name, outcome="skipped" if is_skipped else "passed")
            parsed.cases.add(case if passed else failure(name, str(printed), reason=_reason(printed)))
            name = None
        elif place := _TAG.search(line):
            printed.add(f"{place[1]}:{place[2]}: failed")
        elif text := unescape(re.sub(r"</?[A-Z][^>]*>", "", line)).strip():
            printed.add(text)
    if name is not None:
        parsed.running[name] = str(printed)
    return parsed


def _reason(printed: Output) -> str | None:
    return " ".join(str(printed).partition(": failed\n")[2].split("\n")[:2]) or None
