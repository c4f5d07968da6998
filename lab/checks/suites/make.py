"""A Makefile's own tests. Each program of the project that a recipe runs is a case."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.checks.suites import frameworks
from lab.checks.suites.parsing import CUT_SHORT, Output, ParsedRun, UniqueNames, failure, one_line
from lab.logs.excerpt import excerpt_of
from lab.logs.log_blocks import LAB_PREFIX
from lab.results.model import Case, Fact
from lab.runtimes.entry import signal_name

HOOK = Path(__file__).with_name("make_hook")
TIMES = r"(?: from (?P<began>[\d.]{1,20}) to (?P<ended>[\d.]{1,20}))?"
"""How the hooks end the line that says that a case has ended."""

_EVENT = re.compile(
    rf"{re.escape(LAB_PREFIX)}(?P<what>recipe|program) (?P<shell>\d+) "
    rf"(?:runs (?P<starts>.*)|(?P<watched>is watched)|ended with (?P<status>\d+){TIMES}(?:: (?P<ends>.*))?)$"
)
_TEMPORARY = re.compile(r"(?<![\w.-])(?:/var)?/tmp/[^/\s'\"]+|\btmp\.\w{10}\b")
_LOOP = re.compile(r"\b(?:for|while)\s.*\bdo\s")
# Such a line judges a program by more than its success, so its failure may be what the test is about.
_EXPECTS_FAILURE = re.compile(
    r"(?:^|[\s({])!\s|\$\?|\b(?:diff|cmp|e?grep)\b|\|\|\s*(?:true|:)(?!\w)"
    r"|(?:\bthen|&&)(?:(?!\b(?:else|fi)\b)[^|])*\b(?:exit [1-9]|false\b)"
)
_SUBSTITUTION = re.compile(r"`([^`]*)`|\$\(([^()]*)\)")
_MOST_LINES = 1_000_000
_CRASHES = ("SIGSEGV", "SIGILL", "SIGBUS", "SIGFPE", "SIGTRAP")
_IGNORED = re.compile(r"g?make(?:\[\d+\])?: \[.*\] .*\(ignored\)$")
_PREFIX = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[{!]|if|then|else|elif|do|while|until|time|env|exec|timeout|nice|valgrind",
    re.DOTALL,
)
_INTERPRETER = re.compile(r"(?:ba|da|z|k)?sh|python[\d.]*|perl|ruby|lua[\d.]*|tclsh|mpirun|mpiexec")
_RUNNER = re.compile(r"pytest(?:-3)?|ctest|prove|bats|runtest|\$\{?\w+\}?")
_BUILD_TOOL = re.compile(
    r"libtool|depcomp|compile|missing|install-sh|ylwrap|config\.\w+|configure|shtool|mkinstalldirs"
)
_SYSTEM = ("/bin/", "/usr/", "/lab/", "/opt/")


def hook_env(targets: str, script: str) -> dict[str, str]:
    """Return the variables that send the recipes of make's pattern `targets` through the hook `script`."""
    hook = {"LAB_MAKE_TARGETS": targets, "LAB_MAKE_HOOK": f"/lab/in/make/{script}"}
    return {"MAKEFILES": "/lab/in/make/hook.mk", **hook}


def seconds_of(event: re.Match[str]) -> float | None:
    return round(float(event["ended"]) - float(event["began"]), 2) if event["began"] else None


@dataclass
class _Line:
    """A recipe line that has started, and the programs that it has run."""

    text: str
    name: str | None
    """Its name as a case, if it could be one."""
    printed: Output = field(default_factory=Output)
    running: list[tuple[str, str, Output]] = field(default_factory=list)
    """The command, the case's name and the output of each program."""
    cases: list[Case] = field(default_factory=list)
    is_watched: bool = False
    """Whether the hook tells of each program that it runs."""
    whole: list[str] = field(default_factory=list)
    """All that it has printed since it started, or since its last program did."""
    outputs: dict[str, list[str]] = field(default_factory=dict)
    """All that each program printed."""


class _Reader:
    """Turns the hook's events into cases."""

    def __init__(self) -> None:
        self.parsed, self.has_tested = ParsedRun(), False
        self._names, self._line_names = UniqueNames(), UniqueNames()
        self._lines: dict[str, _Line] = {}
        self._last: list[Case] = []

    def read(self, text: str) -> None:
        event = _EVENT.search(text)
        if printed := text[: event.start()] if event else text:
            for line in self._lines.values():
                for output in (line.printed, *(output for _, _, output in line.running)):
                    output.add(printed)
                if line.name and len(line.whole) < _MOST_LINES:
                    line.whole.append(printed)
        if event is None:
            for case in self._last if _IGNORED.match(text) else ():
                if case.outcome == "failed":
                    ignored = Case(name=case.name, outcome="xfailed", reason="make ignores its failure")
                    self.parsed.cases[case.name] = ignored
            return
        self._last = []
        if event["what"] == "recipe" and event["starts"] is not None:
            self._start_line(event["shell"], event["starts"])
        elif event["shell"] not in self._lines:
            return
        elif event["watched"]:
            self._lines[event["shell"]].is_watched = True
        elif event["what"] == "program":
            self._program(self._lines[event["shell"]], event)
        else:
            self._end_line(self._lines.pop(event["shell"]), event)

    def _start_line(self, shell: str, text: str) -> None:
        name = self._line_names.unique(_name(text)) if is_case(text) else None
        self._lines[shell] = _Line(text, name)
        self.parsed.listed += [name] if name else []

    def _program(self, line: _Line, event: re.Match[str]) -> None:
        if (command := event["starts"]) is not None:
            if _runs_the_project(shlex.join(command.split())):
                self.has_tested, line.whole = True, []
                line.running.append((command, self._names.unique(_name(command)), Output()))
        elif ended := next((one for one in line.running if one[0] == event["ends"]), None):
            line.running.remove(ended)
            case = _case(ended[1], int(event["status"]), ended[2])
            line.outputs[case.name], line.whole = line.whole, []
            line.cases.append(replace(case, seconds=seconds_of(event)))

    def _end_line(self, line: _Line, event: re.Match[str]) -> None:
        status = int(event["status"])
        if line.cases:
            self._last = list(_judged(line, status))
        # A line that passed over its programs, as a loop over nothing does, has tested nothing.
        elif line.name and (status or not line.is_watched or _has_unwatched_case(line.text)):
            self.has_tested |= _runs_the_project(line.text)
            case = _case(self._names.unique(_name(line.text)), status, line.printed)
            self._last = [replace(_if_cut_short(case, line.text), seconds=seconds_of(event))]
        outputs = line.outputs or {case.name: line.whole for case in self._last}
        split = [frameworks.cases_of(case, outputs[case.name]) for case in self._last]
        for test, *subtests in split:
            self.parsed.split(_with_program(test), *subtests)
        self._last = [case for cases in split for case in cases]

    def finish(self) -> ParsedRun:
        for line in self._lines.values():
            self.parsed.cases.update((case.name, case) for case in _judged(line, 0))
            self.parsed.running |= {name: str(printed) for _, name, printed in line.running}
            if line.name and not (line.running or line.cases):
                self.has_tested |= _runs_the_project(line.text)
                self.parsed.running[self._names.unique(_name(line.text))] = str(line.printed)
        return self.parsed if self.has_tested else ParsedRun()


def read_make(output: Iterable[str]) -> ParsedRun:
    """Parse the output of a `make` that ran with the hook. `listed` has the recipe lines that started."""
    reader = _Reader()
    for line in output:
        reader.read(line)
    return reader.finish()


def read_dry_run(output: str) -> list[str]:
    """Return the recipe lines with cases that `make -n` says it would run."""
    names = UniqueNames()
    return [names.unique(_name(line)) for line in output.split("\n") if is_case(line)]


def is_one_case_a_line(dry_run: str) -> bool:
    lines = filter(is_case, dry_run.split("\n"))
    return not any(_LOOP.search(line) or sum(map(_is_the_projects, _programs(line))) > 1 for line in lines)


def _name(command: str) -> str:
    return one_line(_TEMPORARY.sub("$TMP", command))


def _runs_the_project(line: str) -> bool:
    return any(map(_is_the_projects, _programs(line)))


def is_case(line: str) -> bool:
    return any(_is_the_projects(words) or words[0] in ("diff", "cmp") for words in _programs(line))


def _judged(line: _Line, status: int) -> Iterator[Case]:
    """Yield the cases of the programs of a `line`, which ended with `status`."""
    expects_failure = _EXPECTS_FAILURE.search(line.text)
    for case in line.cases:
        if status and case is line.cases[-1]:
            is_explained = not expects_failure and any(one.outcome == "failed" for one in line.cases)
            if case.outcome != "failed" and not is_explained:
                ending = f"its recipe ended with status {status}"
                case = replace(failure(case.name, str(line.printed), ending=ending), seconds=case.seconds)
            yield _if_cut_short(case, line.text)
        elif case.outcome == "failed" and case.signal not in _CRASHES and expects_failure:
            mark = Fact("inverted", f"its recipe goes on after it: {case.reason}")
            yield Case(name=case.name, outcome="passed", seconds=case.seconds, facts=(mark,))
        elif case.exit_status == 141 and "|" in line.text:  # SIGPIPE, as in `./program | head`
            yield Case(name=case.name, outcome="passed", seconds=case.seconds)
        elif case.exit_status == 77:
            yield Case(name=case.name, outcome="skipped", reason=case.reason)
        else:
            yield case


def _has_unwatched_case(line: str) -> bool:
    """Return whether `line` compares files, or runs a program in a way that the hook does not tell of."""
    parts = re.findall(r"`[^`]*`|\$\([^()]*\)|\b(?:exec|time|diff|cmp) [^;&|]*", line)
    return not _LOOP.search(line) and any(map(is_case, parts))


def _with_program(case: Case) -> Case:
    """Say which program a case runs, so that it is still known when a change alters its arguments."""
    words = next(filter(_is_the_projects, _programs(case.name)), [])
    program = " ".join(words[: 2 if words and _INTERPRETER.fullmatch(words[0].rpartition("/")[2]) else 1])
    return (
        replace(case, facts=(*case.facts, Fact("program", program)))
        if program not in ("", case.name)
        else case
    )


def _if_cut_short(case: Case, line: str) -> Case:
    """Mark a failed `case` that ended a `line` of several tests, and so may have kept one from starting."""
    runs_several = sum(map(_is_the_projects, _programs(line))) > 1 or _LOOP.search(line)
    return replace(case, facts=CUT_SHORT) if case.outcome == "failed" and runs_several else case


def _case(name: str, status: int, printed: Output) -> Case:
    signal = signal_name(status - 128) if 128 < status < 160 else None
    if status == 0:
        return Case(name=name, outcome="passed")
    case = failure(name, str(printed), exit_status=status, signal=signal if signal in _CRASHES else None)
    if not case.signal:
        return case
    return replace(case, reason=excerpt_of(str(printed)).explain(f"killed by {case.signal}", case.signal))


def _programs(line: str) -> Iterator[list[str]]:
    """Yield the words of each simple command in a shell's `line`, from the program's name on."""
    for quoted, bracketed in _SUBSTITUTION.findall(line):
        yield from _programs(quoted or bracketed)
    lexer = shlex.shlex(_SUBSTITUTION.sub("_", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    try:
        for word in lexer:
            if word.startswith("#"):
                break
            if word and not word.strip(";&|()"):
                yield from [words] if words else []
                words = []
            elif words or not _PREFIX.fullmatch(word):
                words.append(word)
    except ValueError:
        pass  # The shell will say what is wrong with its quotes.
    yield from [words] if words else []


def _is_the_projects(words: list[str]) -> bool:
    """Return whether a command runs the project's code, and is not a step in building it."""
    name = words[0].rpartition("/")[2]
    if _INTERPRETER.fullmatch(name):
        return not any(_BUILD_TOOL.fullmatch(word.rpartition("/")[2]) for word in words[1:2])
    if _RUNNER.fullmatch(name):
        return True
    return "/" in words[0] and not words[0].startswith(_SYSTEM) and not _BUILD_TOOL.fullmatch(name)
