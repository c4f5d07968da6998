"""A runner whose tool starts several test programs, each through one of the lab's hooks."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.checks.suites.parsing import CUT_SHORT, Output, ParsedRun, failure
from lab.checks.suites.runner import Command, Runner
from lab.results.model import STANDS_FOR, Case, Fact
from lab.runtimes.entry import signal_name

HOOKS = "/lab/in/hooks"
_MARK = re.compile(r"\[lab\] program (?:ended (\d+)|(.+))")


@dataclass
class Program:
    """What one test program has printed, and its exit status once it has ended."""

    name: str
    lines: list[str] = field(default_factory=list)
    status: int | None = None

    def failure(self, name: str, printed: str, *, cut_short: bool = False) -> Case:
        """Return the case `name`, failed by the way in which the program ended."""
        status = self.status or 0
        signal = signal_name(status - 128) if 128 < status < 160 else None
        ending = f"killed by {signal}" if signal else f"ended the process with status {status}"
        return failure(name, printed, ending=ending, signal=signal, facts=CUT_SHORT if cut_short else ())


@dataclass
class ProgramsRunner(Runner):
    """Lists, selects and reads the tests. A program that can't list any is one case, by its own name."""

    script: str
    env: Mapping[str, str]
    """The check's."""
    _places: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Each listed case's program, and the name that the program has for it."""

    @abstractmethod
    def hook_env(self) -> dict[str, str]:
        """Return the variables that have the tool start the hooks."""

    @abstractmethod
    def listed(self, program: Program) -> Iterator[tuple[str, str]]:
        """Yield each case of a program's listing, with the program's own name for it."""

    @abstractmethod
    def selecting(self, program: str, tests: list[str]) -> list[str]:
        """Return the words that have `program` run only its `tests`."""

    @abstractmethod
    def add_cases(self, program: Program, parsed: ParsedRun) -> bool:
        """Add what a program's output says to `parsed`. Return whether it holds any test."""

    def listing(self, folder: Path) -> Command:
        (folder / "listing").touch()
        return self._command()

    def command(self, names: Sequence[str] | None, folder: Path, cores: int) -> Command:
        if names is not None:
            tests = defaultdict(list)
            for program, test in (self._places[name] for name in names):
                tests[program].append(test)
            (folder / "selected").mkdir()
            for program, own in tests.items():
                words = self.selecting(program, own) if all(own) else []
                (folder / "selected" / file_name(program)).write_text("".join(f"{w}\n" for w in words))
        return self._command()

    def _command(self) -> Command:
        return Command(self.script, self.hook_env(), {"hooks": Path(__file__).with_name("program_hook")})

    def read(self, output: Path, names: Sequence[str] | None) -> ParsedRun:
        parsed, is_listing = ParsedRun(), output.with_name("listing").exists()
        for program in _programs(output):
            if not is_listing:
                self._add(program, parsed)
                continue
            for name, test in [(self.whole_name(program), "")] if program.status else self.listed(program):
                self._places[name] = program.name, test
                parsed.listed.append(name)
        return parsed

    def whole_name(self, program: Program) -> str:
        return program.name

    def prefix(self, program: Program) -> str:
        """Return how the names of the program's cases start."""
        return f"{program.name}::"

    def _add(self, program: Program, parsed: ParsedRun) -> None:
        own, name = ParsedRun(), self.whole_name(program)
        has_tests, printed = self.add_cases(program, own), Output()
        for line in program.lines:
            printed.add(line)
        is_whole = self._places.get(name) == (program.name, "")
        if program.status is None:
            parsed.running |= own.running if has_tests or not is_whole else {name: str(printed)}
        elif own.running:
            for test, text in own.running.items():
                own.cases.add(program.failure(test, text))
        elif program.status and not any(case.outcome == "failed" for case in own.cases.values()):
            case = program.failure(name, str(printed), cut_short=not (has_tests or is_whole))
            own.cases.add(replace(case, facts=(*case.facts, Fact(STANDS_FOR, self.prefix(program)))))
            parsed.shared.add(name)
        elif is_whole:
            own.cases.add(Case(name=name, outcome="passed"))
        for case in own.cases.values():
            parsed.cases.add(case)
        parsed.parents |= own.parents


def file_name(program: str) -> str:
    return f"{program.replace('/', '%')}.txt"


def _programs(output: Path) -> list[Program]:
    found: list[Program] = []
    with output.open(errors="replace", newline="\n") as file:
        for line in (line.rstrip("\r\n") for line in file):
            mark, is_open = _MARK.fullmatch(line), found and found[-1].status is None
            if mark and mark[2]:
                found.append(Program(mark[2]))
            elif mark and is_open:
                found[-1].status = int(mark[1])
            elif is_open:
                found[-1].lines.append(line)
    return found
