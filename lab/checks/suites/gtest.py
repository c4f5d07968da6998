"""GoogleTest, read from its console output: its XML report is not written when a test crashes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.checks.suites.parsing import Output, ParsedRun, UniqueNames, failure, lines, one_line
from lab.checks.suites.runner import Command, Runner, takes_options, with_options
from lab.results.model import STANDS_FOR, Case, Fact

# A test's own output may end without a newline, so a mark can be anywhere in a line.
_MARK = re.compile(r"\[( RUN      |       OK |  FAILED  |  SKIPPED |={10}|-{10})\] (.*)")
_TIME = re.compile(r"\((\d{1,12}) ms\)$")
_LISTED = re.compile(r"(?:(\S+\.)|  (\S+))(?:  # .*)?")
_DISABLED = re.compile(r"(?:^|[./])DISABLED_")
_REPEATING = re.compile(r"Repeating all tests \(iteration (?!1\))")
_FIXTURE = ": SetUpTestSuite or TearDownTestSuite"


@dataclass(frozen=True)
class Gtest(Runner):
    """Lists, selects and reads the tests of a script that runs one GoogleTest program or several."""

    script: str
    batch_size = 50_000  # Linux allows 128 KiB in one argument

    def listing(self, folder: Path) -> Command | None:
        if not takes_options(self.script):
            return None
        return Command(with_options(self.script, ["--gtest_list_tests"]))

    def command(self, names: Sequence[str] | None, folder: Path, cores: int) -> Command:
        # Brief output names no test that passes.
        script = re.sub(r"--gtest_brief(?:=\w+)?", "--gtest_brief=0", self.script)
        if names is not None:
            # A filter can't select `NAME #2` without `NAME`, which may have crashed: such tests come last.
            own = [name for name in names if " " not in name] or [name.split()[0] for name in names]
            patterns = (re.sub("[-:]", "?", name) for name in own)
            script = with_options(script, ["--gtest_filter=" + ":".join(patterns)])
        return Command(script, {"GTEST_BRIEF": "0"})

    def read(self, output: Path, names: Sequence[str] | None) -> ParsedRun:
        parsed = read_gtest(lines(output), names or ())
        if not parsed.cases and not parsed.running:
            parsed.listed = _listed(lines(output))
        return parsed

    def skip_reason(self, name: str) -> str | None:
        disabled = _DISABLED.search(name) and "also_run_disabled" not in self.script
        return "disabled" if disabled else None


def _listed(output: Iterable[str]) -> list[str]:
    names, suite, numbering = [], None, UniqueNames()
    for line in output:
        if match := _LISTED.fullmatch(line):
            if match[1]:
                suite = match[1]
            elif suite:
                names.append(numbering.unique(suite + match[2]))
    return names


def read_gtest(output: Iterable[str], asked: Sequence[str] = ()) -> ParsedRun:
    """Parse GoogleTest's output. Programs may share a test's name, and `--gtest_repeat` repeats one."""
    parsed, printed, numbering = ParsedRun(), Output(), UniqueNames()
    names: dict[str, str] = {}  # of this program's cases
    current = suite = None
    repeating = False
    open_runs = promised = results = 0
    for line in output:
        match = _MARK.search(line)
        if not match:
            repeating |= current is None and _REPEATING.match(line) is not None
            printed.add(line)
            continue
        mark, rest = match[1].strip(), match[2]
        name = rest.partition(" ")[0].removesuffix(",")
        if mark == "RUN" and current is None:
            current, printed = name, Output()
            names[name] = names.get(name) or numbering.unique(name)
        elif mark == "RUN" and name == current:
            break  # It crashed, and the result that follows is the next program's.
        elif current is not None:
            if name != current or mark not in ("OK", "FAILED", "SKIPPED"):
                printed.add(line)  # from a child process, such as a death test's
                continue
            printed.add(line[: match.start()])
            parsed.cases.add(_case(names[name], mark, rest, str(printed)))
            current, printed, results = None, Output(), results + 1
        elif count := re.match(r"Running (\d{1,9}) tests? from", rest):
            open_runs, promised = open_runs + 1, promised + int(count[1])
            names, repeating = names if repeating else {}, False
        elif mark == "=" * 10:
            open_runs, suite = open_runs - 1, None
        elif header := re.match(r"\d+ tests? from ([^\s,]+)(?:,|$)", rest):
            suite, printed = header[1], Output()
        elif mark == "FAILED" and rest.endswith(_FIXTURE):
            parsed.shared.add(rest)
            facts = (Fact(STANDS_FOR, f"{rest.removesuffix(_FIXTURE)}."),)
            parsed.cases.add(failure(rest, "", reason="the suite's set-up or tear-down failed", facts=facts))

    if current is not None:
        parsed.running[names[current]] = str(printed)
    elif open_runs > 0 and suite:
        # It died setting up a suite, and would do so for each of that suite's tests.
        waiting = [name for name in asked if name.startswith(f"{suite}.")]
        if not any(name in parsed.cases for name in waiting):
            parsed.running = dict.fromkeys(waiting, str(printed))
    if open_runs > 0 or results < promised:
        parsed.problem = f"ended after {results} of {promised} tests"
    return parsed


def _case(name: str, mark: str, rest: str, printed: str) -> Case:
    seconds = int(time[1]) / 1000 if (time := _TIME.search(rest)) else None
    if mark == "FAILED":
        return failure(name, printed, seconds=seconds)
    if mark == "SKIPPED":
        reason = one_line(printed.rpartition(": Skipped")[2])
        return Case(name=name, outcome="skipped", reason=reason or None, seconds=seconds)
    return Case(name=name, outcome="passed", seconds=seconds)
