"""CTest, read from its console output, which every version prints and which survives a time-out."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from warnings import catch_warnings

from lab.checks.kind import Cell
from lab.checks.suites import frameworks
from lab.checks.suites.parsing import CUT_SHORT, Output, ParsedRun, UniqueNames, failure, lines, one_line
from lab.checks.suites.runner import Command, Runner, takes_options, with_options
from lab.logs.excerpt_signals import CTEST_SIGNALS
from lab.results.model import Case, Fact
from lab.system.text import shorten
from lab.toolchains.time_limits import EXPONENT, SLOWDOWN

_HOOK = Path(__file__).with_name("ctest_hook")
_INVERTED = (Fact("inverted", "WILL_FAIL"),)

_LISTED = re.compile(r" ++Test ++#(\d{1,9}): (.+?)(?: \(Disabled\))?")
_START = re.compile(r" ++Start ++(\d{1,9}): (.+?)(?: \(run \d+/\d+\))?")
_RESULT = re.compile(r" *+(?:\d++/(\d{1,9}) ++)?Test ++#(\d++): (.*)")
_SUMMARY = re.compile(r"\d+% tests passed")
_VERBOSE = re.compile(r"(\d++): (.*)")
_PREAMBLES_END = "Test timeout computed to be: "
_FAILED_FIXTURE = re.compile(r"Failed test dependencies: (.+)")
_NOT_FOUND = "Could not find executable "
_TIME = re.compile(r"(?<!\d)(\d++\.\d++) sec$")


class _Test(NamedTuple):
    """A test as CTest knows it. Tests in different folders may share a name."""

    project: int
    """How many times the script had started CTest."""
    number: int
    name: str


@dataclass
class Ctest(Runner):
    """Lists, selects and reads the tests of a script that runs `ctest`."""

    script: str
    emulated: bool = False
    inverted: frozenset[str] = frozenset()
    """The cases that pass if their programs fail."""
    with_cases: frozenset[str] = frozenset()
    """The tests whose programs have cases of their own."""
    listed: dict[_Test, str] = field(default_factory=dict)
    """The case name of each test in the listing."""
    batch_size = 8000  # CMake's regular expressions are limited in size
    splits_itself = True  # and so honours fixtures, DEPENDS and RUN_SERIAL
    shares_files = True

    @classmethod
    def in_cell(cls, script: str, cell: Cell) -> "Ctest":
        answer = cell.ask(with_options(script if _is_listable(script) else "ctest", ["--show-only=json-v1"]))
        tests = _described_tests(answer)
        inverted = frozenset(name for name, test in tests.items() if _properties(test).get("WILL_FAIL"))
        # A test that is judged by its output must print what it always does.
        alone = [
            test
            for test in tests.values()
            if len(test.get("command", ())) == 1
            and not any("REGULAR_EXPRESSION" in key for key in _properties(test))
        ]
        programs = frameworks.with_cases({test["command"][0] for test in alone}, cell)
        with_cases = frozenset(test["name"] for test in alone if test["command"][0] in programs)
        return cls(script, cell.emulated, inverted, with_cases if _is_listable(script) else frozenset())

    def listing(self, folder: Path) -> Command | None:
        return Command(with_options(self.script, ["-N"])) if _is_listable(self.script) else None

    def command(self, names: Sequence[str] | None, folder: Path, cores: int) -> Command:
        options = ["--verbose"] if self.with_cases else []
        if names is not None:
            own = {case: test.name for test, case in self.listed.items()}
            wanted = dict.fromkeys(own.get(name, name) for name in names)
            escaped = (re.sub(r"[][()^$.*+?|\\]", r"\\\g<0>", name) for name in wanted)
            options += ["-R", f"^({'|'.join(escaped)})$"]
        script = with_options(self.script, options) if options else self.script
        env = {"CTEST_PARALLEL_LEVEL": str(cores)} if cores > 1 else {}
        if self.with_cases:
            env["LAB_SPLIT"] = "".join(f"\n{name}\n" for name in sorted(self.with_cases))
        else:
            env["CTEST_OUTPUT_ON_FAILURE"] = "1"
        if self.emulated:
            env |= {"LAB_SLOWDOWN": str(SLOWDOWN), "LAB_EXPONENT": EXPONENT}
        elif not self.with_cases:
            return Command(script, env)
        inputs = {"ctest": _HOOK, "frameworks": frameworks.HOOK}
        return Command(f"bash /lab/in/ctest/include.sh || :; {script}", env, inputs)

    def read(self, output: Path, names: Sequence[str] | None) -> ParsedRun:
        printed: dict[str, list[str]] = {name: [] for name in self.with_cases}
        parsed = read_ctest(lines(output), self.listed, printed)
        for name in self.inverted.intersection(parsed.cases):
            parsed.cases[name] = replace(parsed.cases[name], facts=(*parsed.cases[name].facts, *_INVERTED))
        for name in [name for name in parsed.cases if name in printed]:
            parsed.split(*frameworks.cases_of(parsed.cases[name], printed[name]))
        return parsed


def _is_listable(script: str) -> bool:
    return "$@" in script or (takes_options(script) and bool(re.search(r"\bctest\b", script)))


def _described_tests(answer: str) -> dict[str, Any]:
    """Return the tests by their cases' names, given what `--show-only=json-v1` printed for each project."""
    names, tests = UniqueNames(), dict[str, Any]()
    for document in re.findall(r"(?ms)^\{$.*?^\}$", answer):
        with suppress(ValueError, LookupError, TypeError):
            tests |= {names.unique(test["name"]): test for test in json.loads(document)["tests"]}
    return tests


def _properties(test: Any) -> dict[str, Any]:
    return {one["name"]: one["value"] for one in test.get("properties", ())}


def read_ctest(
    output: Iterable[str], known: dict[_Test, str] | None = None, kept: Mapping[str, list[str]] | None = None
) -> ParsedRun:
    """Parse CTest's output. Tests of one name are numbered in CTest's order, not in running order.

    A listing is added to `known`, so that a later run of only some of its tests gives them the same names.
    Each test that `kept` names has its whole output added there.
    """
    known = {} if known is None else known
    listed: list[_Test] = []
    results: list[tuple[_Test, Case]] = []
    started: dict[str, tuple[_Test, Output]] = {}
    ended: tuple[_Test, str, Output] | None = None  # a failed test's output comes after its result
    project = 0
    whole = True

    for line in output:
        start, result, summary = _START.fullmatch(line), _RESULT.match(line), _SUMMARY.match(line)
        if result and not (result[2] in started and result[3].startswith(started[result[2]][0].name + " ")):
            result = None
        if ended and (start or result or summary):
            results.append((ended[0], _case(*ended)))
            ended = None
        if start:
            started[start[1]], whole = (_Test(project, int(start[1]), start[2]), Output()), False
        elif result:
            test, printed = started.pop(result[2])
            ended = test, result[3][len(test.name) :].lstrip(" ."), printed
        elif summary:
            whole = True
        elif (verbose := _VERBOSE.match(line)) and verbose[1] in started:
            test, printed = started[verbose[1]]
            printed.add(verbose[2])
            if verbose[2].startswith(_PREAMBLES_END):
                started[verbose[1]] = test, Output()
            if kept and test.name in kept:
                kept[test.name].append(verbose[2])
        elif ended and "Regex=[" in ended[1] and not _TIME.search(ended[1]):  # It ends each with a new line.
            ended = ended[0], f"{ended[1]} {line}".replace(" ]", "]"), ended[2]
        elif ended:
            ended[2].add(line)
        elif started and (line.startswith(_NOT_FOUND) or _FAILED_FIXTURE.match(line)):
            [*started.values()][-1][1].add(line)
        elif line.startswith("Test project "):
            project += 1
        elif not results and (entry := _LISTED.fullmatch(line)):
            listed.append(_Test(project, int(entry[1]), entry[2]))
    if ended:
        results.append((ended[0], _case(*ended)))

    numbering = UniqueNames()
    tests = {*known, *listed, *(test for test, _ in (*results, *started.values()))}
    names = {test: numbering.unique(test.name) for test in sorted(tests)}
    known.update({test: names[test] for test in listed})
    parsed = ParsedRun(listed=[names[test] for test in listed])
    for test, case in results:
        parsed.cases.add(replace(case, name=names[test]))
    if not whole:
        parsed.running = {names[test]: str(printed) for test, printed in started.values()}
        parsed.problem = f"ended after {len(results)} tests, without its summary"
    return parsed


def _case(test: _Test, status: str, printed: Output) -> Case:
    name = test.name
    seconds = float(time[1]) if (time := _TIME.search(status)) else None
    status = " ".join(_TIME.sub("", status).replace("***", " ").split())
    if status.startswith("Passed"):
        return Case(name=name, outcome="passed", seconds=seconds)
    if status.startswith(("Skipped", "Not Run (Disabled)")):
        reason = "disabled" if "Disabled" in status else None
        return Case(name=name, outcome="skipped", reason=reason, seconds=seconds)
    signal = None
    if "Exception:" in status:
        signal = next((signal for words, signal in CTEST_SIGNALS.items() if words in status), None)
    reason = {"Timeout": "timed out", "Not Run": "CTest could not start it"}.get(status)
    if status == "Not Run" and (fixture := _FAILED_FIXTURE.search(str(printed))):
        reason = f"not run, since {fixture[1]} failed"
    ending = (
        f"killed by {signal}" if signal else None if status == "Failed" else status.removeprefix("Failed ")
    )
    facts = CUT_SHORT if status == "Not Run" else ()
    case = failure(
        name, str(printed), reason=reason, ending=ending, signal=signal, seconds=seconds, facts=facts
    )
    if status == "Failed" and not str(printed).strip():
        # CTest keeps the exit status to itself.
        case = replace(case, reason="it failed, and printed nothing")
    line = _forbidden_line(status, str(printed))
    return replace(case, reason=one_line(f"{shorten(line, 120)} ({ending})")) if line else case


def _forbidden_line(status: str, output: str) -> str | None:
    """Return the line that FAIL_REGULAR_EXPRESSION matched, if Python reads that as CMake does."""
    if found := re.search(r"Error regular expression found in output. Regex=\[(.*)\]", status):
        with suppress(re.error), catch_warnings(action="ignore"):
            return next((line for line in output.split("\n") if re.search(found[1], line)), None)
    return None
