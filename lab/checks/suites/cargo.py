"""`cargo test`, read from the JSON of Rust's test harness. rustdoc has the same harness."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lab.checks.suites.parsing import Output, ParsedRun, UniqueNames, failure, one_line
from lab.checks.suites.programs import HOOKS, Program, ProgramsRunner
from lab.results.model import Case
from lab.toolchains.languages.rust import triple

FEATURES = "features"
"""The program by which `lab-cargo-features` tells which features compile."""
_EXAMPLE = re.compile(r"(.*?)(?: -)? \(line (\d+)\)")
_EVENT = '{ "type": '


class Cargo(ProgramsRunner):
    """A case is `FILE::TEST`, by the first file of its crate, or `FILE - ITEM` for an example."""

    def hook_env(self) -> dict[str, str]:
        variable = f"CARGO_TARGET_{triple(self.env['LAB_ARCH']).upper().replace('-', '_')}_RUNNER"
        return {
            variable: f"{HOOKS}/cargo.sh",
            "LAB_RUNNER_VARIABLE": variable,
            "RUSTDOC": f"{HOOKS}/rustdoc.sh",
        }

    def listed(self, program: Program) -> Iterator[tuple[str, str]]:
        tests = [
            found[1] for line in program.lines if (found := re.fullmatch(r"(.+): (?:test|bench\w*)", line))
        ]
        # An example's name must not change when a line is added above it.
        numbering = UniqueNames()
        for test in sorted(tests, key=_line) if _has_examples(program.name) else tests:
            yield numbering.unique(_plain_name(program.name, test)), test

    def selecting(self, program: str, tests: list[str]) -> list[str]:
        # rustdoc splits its arguments at spaces, so only the end of a name can be given.
        return [f"{_line(test)})" for test in tests] if _has_examples(program) else ["--exact", *tests]

    def add_cases(self, program: Program, parsed: ParsedRun) -> bool:
        names = {test: name for name, (its, test) in self._places.items() if its == program.name}
        printed, current, has_tests = Output(), None, False
        for line in program.lines:
            text, event = _event(line)
            printed.add(text)
            has_tests |= bool(event)
            if event.get("type") != "test" or event.get("event") == "timeout":
                continue
            name = names.get(event["name"]) or _plain_name(program.name, event["name"])
            if event["event"] == "started":
                printed, current = Output(), name
                continue
            for more in f"{event.get('stdout', '')}\n{event.get('message', '')}".split("\n"):
                printed.add(more)
            parsed.cases.add(_case(name, event, str(printed)))
            current = None
        if current:
            parsed.running[current] = str(printed)
        return has_tests


def _has_examples(program: str) -> bool:
    return program.endswith(" (examples)")


def _line(example: str) -> int:
    return int(found[2]) if (found := _EXAMPLE.match(example)) else 0


def _plain_name(program: str, test: str) -> str:
    if example := _has_examples(program) and _EXAMPLE.match(test):
        return example[1]
    return test if program == FEATURES else f"{program}::{test}"


def _event(line: str) -> tuple[str, dict[str, Any]]:
    """Split a line into what a test printed and the harness's event. A test may not end its last line."""
    text, mark, rest = line.partition(_EVENT)
    with suppress(ValueError):
        if mark and {"type", "event"} <= (event := json.loads(mark + rest)).keys():
            return text, event if event["type"] == "suite" or "name" in event else {}
    return line, {}


def _case(name: str, event: dict[str, Any], printed: str) -> Case:
    if event["event"] == "ok":
        return Case(name=name, outcome="passed")
    if event["event"] == "ignored":
        return Case(name=name, outcome="skipped", reason=one_line(event.get("message", "ignored")))
    case = failure(name, printed)
    if case.reason == "failed" and (said := event.get("message") or printed.strip()):
        case = replace(case, reason=one_line(said.rpartition("\n")[2]))
    if event["event"] == "left out":  # Which of its errors comes first is chance.
        return replace(case, outcome="xfailed", signature=None, symptoms=())
    return case
