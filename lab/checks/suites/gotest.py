"""`go test`, read from the marked lines that its programs write for `go test -json`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lab.checks.suites.parsing import CUT_SHORT, SUBTEST_FAILED, Output, ParsedRun, failure, one_line
from lab.checks.suites.programs import HOOKS, Program, ProgramsRunner, file_name
from lab.checks.suites.runner import Command
from lab.logs.excerpt_rules import ERROR_WORD
from lab.results.model import Case

_EVENT = re.compile(r"=== (RUN|PAUSE|CONT|NAME) *(.*)| *--- (PASS|FAIL|SKIP): (\S+)(?: \(([\d.]+)s\))?")
_LOGGED = re.compile(r"(?m)^ +(\S+\.go:\d+): (.*(?:\n {8}.*)*)")
_WANTS = re.compile(r"(?i)\b(?:want|expect)")
_FATAL_SIGNAL = re.compile(r"(?m)^(SIG[A-Z]+): ")


@dataclass
class GoTest(ProgramsRunner):
    """A case is `FOLDER.TEST`, or for the top folder the test's own name. A subtest follows a slash."""

    skipped: tuple[str, ...] = ()
    """The globs of `--skip-case`."""
    skips: Callable[[str], bool] = lambda _: False
    """As the cell's, which notes each for the report."""
    batch_size = 50_000  # Linux allows 128 KiB in one argument

    def __post_init__(self) -> None:
        self.script = re.sub(r" --?json\b(?:=\w+)?", "", self.script)

    def hook_env(self) -> dict[str, str]:
        # Without -v and -p, Go would hold back what a package prints.
        own, hook = self.env.get("GOFLAGS", ""), f"{HOOKS}/go.sh"
        return {"GOFLAGS": f"{own} -exec={hook} -count=1 -v -p=1", "LAB_GOFLAGS": own, "LAB_GO_HOOK": hook}

    def whole_name(self, program: Program) -> str:
        return _name(program, "(package)")

    def prefix(self, program: Program) -> str:
        return _name(program, "")

    def listed(self, program: Program) -> Iterator[tuple[str, str]]:
        tests = (line for line in program.lines if re.fullmatch(r"(?:Test|Example|Fuzz)\w*", line))
        return ((_name(program, test), test) for test in tests)

    def command(self, names: Sequence[str] | None, folder: Path, cores: int) -> Command:
        """Have Go leave out the subtests that are skipped. One that crashes would take others with it."""
        for name, (program, test) in self._places.items() if self.skipped else ():
            for glob in self.skipped:
                cuts = (found.start() for found in re.finditer("/", glob))
                for rest in (glob[cut + 1 :] for cut in cuts if test and fnmatchcase(name, glob[:cut])):
                    self.skips(glob)
                    levels = (
                        re.escape(one).replace(r"\*", ".*").replace(r"\?", ".") for one in rest.split("/")
                    )
                    with (folder / f"skipped-{file_name(program)}").open("a") as file:
                        print("/".join(f"^{one}$" for one in (test, *levels)), file=file)
        return super().command(names, folder, cores)

    def selecting(self, program: str, tests: list[str]) -> list[str]:
        return [f"-test.run=^({'|'.join(tests)})$"]

    def add_cases(self, program: Program, parsed: ParsedRun) -> bool:
        printed: dict[str, Output] = defaultdict(Output)
        ended: dict[str, tuple[str, float]] = {}
        running: dict[str, None] = {}
        current, is_finished = "", False
        for line in program.lines:
            text, _, marked = line.partition("\x16")
            for test in {current, current.partition("/")[0]} if text else ():
                printed[test].add(text)
            is_finished |= marked in ("PASS", "FAIL")
            if not (event := _EVENT.fullmatch(marked)):
                continue
            test = event[4] or event[2]
            if event[3]:
                ended[test] = event[3], float(event[5] or 0)
            if event[1] in ("RUN", "CONT"):
                running[test] = None
            elif event[1] != "NAME":
                running.pop(test, None)
            # A panic is printed after the results of its test and of that test's parents.
            is_own_result = event[3] == "FAIL" and not current.startswith(f"{test}/")
            current = test if is_own_result or (event[1] and test) else current
        failed = {test for test, (result, _) in ended.items() if result == "FAIL"}
        cut_short: set[str] = set()
        if is_finished:  # A benchmark that passes does not say so.
            ended, running = dict.fromkeys(running, ("PASS", 0.0)) | ended, {}
        elif program.status is not None:
            cut_short = {current.partition("/")[0]} - {current}
            running = dict.fromkeys(_crashed(list(running), str(printed[current]), current in failed))
        for test, (result, seconds) in ended.items():
            by_subtest = any(other.startswith(f"{test}/") for other in failed) if result == "FAIL" else False
            case = _case(_name(program, test), result, str(printed[test]), seconds, by_subtest=by_subtest)
            if by_subtest and test in cut_short:
                case = replace(
                    case, reason="a subtest ended the process, and so any later ones", facts=CUT_SHORT
                )
            parsed.cases.add(case)
            if "/" in test:
                parsed.parents[_name(program, test)] = _name(program, test.partition("/")[0])
        for test in (test for test in running if "/" not in test):
            text = str(printed[test if program.status is None else current])
            if program.status is not None and (signal := _FATAL_SIGNAL.search(text)):
                name = _name(program, test)
                parsed.cases.add(failure(name, text, ending=f"killed by {signal[1]}", signal=signal[1]))
            else:
                parsed.running[_name(program, test)] = text
        return bool(ended or running)


def _name(program: Program, test: str) -> str:
    return test if program.name == "." else f"{program.name}.{test}"


def _crashed(running: list[str], last_words: str, is_explained: bool) -> list[str]:
    """Return which of the tests that were running ended the program. The others run again."""
    if is_explained and re.search(r"(?m)^panic: ", last_words):
        return []
    # The first goroutine that Go prints is the one at fault.
    tops = [test for test in running if "/" not in test]
    named = re.search(rf"\.({'|'.join(map(re.escape, tops))})[(.]", last_words) if tops else None
    return [named[1]] if named else tops


def _case(name: str, result: str, printed: str, seconds: float, *, by_subtest: bool) -> Case:
    if result == "PASS":
        return Case(name=name, outcome="passed", seconds=seconds)
    logged = [(place, " ".join(text.split())) for place, text in _LOGGED.findall(printed)]
    if result == "SKIP":
        return Case(name=name, outcome="skipped", reason=one_line(logged[-1][1]) if logged else None)
    if by_subtest:
        return failure(name, "", reason=SUBTEST_FAILED, seconds=seconds)
    case = failure(name, printed, seconds=seconds)
    if re.search(r"(?m)^panic: ", printed):
        return case
    if not logged:  # An example prints what it got and what it wants.
        return replace(case, reason=one_line(printed) or "failed")
    # Go does not mark which of a test's lines failed it.
    likely = (one for sign in (_WANTS, ERROR_WORD) for one in logged if sign.search(one[1]))
    place, text = next(likely, logged[-1])
    case = failure(name, printed, cause=f"{place}: {text}", seconds=seconds)
    return replace(case, reason=one_line(f"{place}: {text}"))
