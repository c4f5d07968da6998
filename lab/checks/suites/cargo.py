"""`cargo test`, read from the JSON of Rust's test harness. rustdoc has the same harness."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lab.checks.suites.parsing import Output, ParsedRun, UniqueNames, failure, one_line
from lab.checks.suites.programs import HOOKS, Program, ProgramsRunner
from lab.results.model import Case, Fact
from lab.toolchains.languages.rust import triple

FEATURES = "features"
"""The program by which `lab-cargo-features` tells which features compile."""
_EXAMPLE = re.compile(r"(.*?)(?: -)? \(line (\d+)\)")
_OWN_PANIC = re.compile(
    r"thread '.* panicked at (?!.*\n.*(?:Any \{|PoisonError|thread panicked|cannot unwind))"
)
"""One that does not only pass on another's."""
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
        numbering, (every, _, ignored) = UniqueNames(), "\n".join(program.lines).partition("[lab] ignored")
        tests, is_ignored = (re.findall(r"(?m)^(.+): (?:test|bench\w*)$", one) for one in (every, ignored))
        # An example's name must not change when a line, or an example that is not run, is added above it.
        if _has_examples(program.name):
            tests.sort(key=lambda test: (test in is_ignored, _line(test)))
        return ((numbering.unique(_plain_name(program.name, test)), test) for test in tests)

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
            case = _case(name, event, str(printed))
            parsed.cases.add(
                replace(case, facts=(Fact("ran-no-tests"),)) if program.name == FEATURES else case
            )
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


def _from_fatal_panic(printed: str) -> str:
    """Leave out the panics that the test caught, and undo what rustdoc does to an example's output."""
    quoted = r'(?m)^Error: ("(?:[^"\\]|\\.)*panicked at.*")$'
    with suppress(ValueError):
        printed = re.sub(quoted, lambda found: str(json.loads(found[1].replace("\\'", "'"))), printed)
    printed = re.sub(r"/tmp/rustdoctest\S+?\.rs:\d+:\d+", "the example", printed)
    panics = [found.start() for found in _OWN_PANIC.finditer(printed)]
    return printed[panics[-1] :] if panics[1:] else printed


def _case(name: str, event: dict[str, Any], printed: str) -> Case:
    if event["event"] == "ok":
        return Case(name=name, outcome="passed")
    if event["event"] == "ignored":
        return Case(name=name, outcome="skipped", reason=one_line(event.get("message", "ignored")))
    case = failure(name, _from_fatal_panic(printed))
    # The harness speaks only of a test that should have panicked, or panicked in other words.
    if said := event.get("message") or (case.reason == "failed" and printed.strip().rpartition("\n")[2]):
        case = replace(case, reason=one_line(said))
    if event["event"] == "left out":  # Which of its errors comes first is chance.
        return replace(case, outcome="xfailed", signature=None, symptoms=())
    return case
