"""Automake's test harnesses. The usual one leaves a `.trs` and a `.log` for each test; the old one prints."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from lab.checks.suites import frameworks
from lab.checks.suites.make import TIMES, seconds_of
from lab.checks.suites.parsing import Output, ParsedRun, UniqueNames, failure, lines
from lab.logs.log_blocks import LAB_PREFIX
from lab.results.model import Case

_RESULTS = "PASS|FAIL|XFAIL|XPASS|SKIP"
_STORED = re.compile(rf":test-result: *({_RESULTS}|ERROR)\b")
_PRINTED = re.compile(rf"({_RESULTS}): (\S+)")
_STATUS = re.compile(r"\w+ \S+ \(exit status: (\d+)\)")
_EVENT = re.compile(rf"{re.escape(LAB_PREFIX)}test (/.*) (?:(runs)|ended{TIMES})$")


def read_events(output: Iterable[str]) -> tuple[dict[str, float | None], list[str]]:
    """Return the paths of the tests that have ended, with their seconds, and of those that still run."""
    ended, running = {}, {}
    for event in filter(None, map(_EVENT.search, output)):
        if event[2]:
            running[event[1]] = True
        elif running.pop(event[1], False):
            ended[event[1]] = seconds_of(event)
    return ended, list(running)


def read_results(results: Mapping[str, Path], logs: Mapping[str, Path]) -> ParsedRun:
    """Read the `.trs` files `results`. Both mappings are by the files' paths in the cell."""
    parsed = ParsedRun()
    for path, file in results.items():
        stem, printed = path.removesuffix(".trs"), Output()
        for line in lines(logs[f"{stem}.log"]) if f"{stem}.log" in logs else ():
            printed.add(line)
        # A TAP test has many results, and the worst of them stays.
        found = {stored[1] for line in lines(file) if (stored := _STORED.match(line))}
        for result in sorted(found):
            parsed.cases.add(_case(stem.removeprefix("/build/"), result, printed))
        if found and f"{stem}.log" in logs:
            parsed.split(
                *frameworks.cases_of(
                    parsed.cases[stem.removeprefix("/build/")], [*lines(logs[f"{stem}.log"])]
                )
            )
    return parsed


def read_printed(output: Iterable[str], *, passed: bool) -> ParsedRun:
    """Read the old harness. Tests print there too, so a failure counts only if `make` has not `passed`."""
    parsed, names, printed = ParsedRun(), UniqueNames(), Output()
    for line in output:
        if (result := _PRINTED.fullmatch(line)) and not (passed and result[1] in ("FAIL", "XPASS")):
            parsed.cases.add(_case(names.unique(result[2]), result[1], printed))
            printed = Output()
        else:
            printed.add(line)
    return parsed


def _case(name: str, result: str, printed: Output) -> Case:
    if result == "PASS":
        return Case(name=name, outcome="passed")
    if result in ("SKIP", "XFAIL"):
        return Case(name=name, outcome="skipped" if result == "SKIP" else "xfailed")
    if result == "XPASS":
        return failure(name, str(printed), reason="passed, but XFAIL_TESTS lists it")
    status = _STATUS.search(str(printed))
    whole, own = (
        failure(name, text, exit_status=int(status[1]) if status else None)
        for text in (str(printed), _STATUS.sub("", str(printed)))
    )
    return replace(whole, reason=own.reason)  # The harness's last line is no message of the test's.
