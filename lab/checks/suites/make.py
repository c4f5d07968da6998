"""A Makefile's own tests. Each recipe line that runs a program of the project is a case."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lab.checks.suites.parsing import CUT_SHORT, Output, ParsedRun, UniqueNames, failure, one_line
from lab.logs.log_blocks import LAB_PREFIX
from lab.results.model import Case

HOOK = Path(__file__).with_name("make_hook")
TIMES = r"(?: from (?P<began>[\d.]{1,20}) to (?P<ended>[\d.]{1,20}))?"
"""How the hooks end the line that says that a case has ended."""

_EVENT = re.compile(rf"{re.escape(LAB_PREFIX)}recipe (\d+) (?:runs (.*)|ended with (\d+){TIMES})$")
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


def read_make(output: Iterable[str]) -> ParsedRun:
    """Parse the output of a `make` that ran with the hook."""
    parsed, names = ParsedRun(), UniqueNames()
    started: dict[str, tuple[str, Output]] = {}
    last, tested = "", False
    for line in output:
        event = _EVENT.search(line)
        for _, printed in started.values():
            if text := line[: event.start()] if event else line:
                printed.add(text)
        if event is None:
            if _IGNORED.match(line) and last and parsed.cases[last].outcome == "failed":
                parsed.cases[last] = Case(name=last, outcome="xfailed", reason="make ignores its failure")
        elif event[2] is not None:
            last = ""
            if _is_case(event[2]):
                tested |= any(map(_is_the_projects, _programs(event[2])))
                started[event[1]] = names.unique(one_line(event[2])), Output()
        elif event[1] in started:
            last, printed = started.pop(event[1])
            parsed.cases.add(replace(_case(last, int(event[3]), printed), seconds=seconds_of(event)))
        else:
            last = ""
    parsed.running = {name: str(printed) for name, printed in started.values()}
    return parsed if tested else ParsedRun()


def read_dry_run(output: str) -> list[str]:
    """Return the cases that `make -n` says it would run."""
    names = UniqueNames()
    return [
        names.unique(one_line(line)) for line in output.replace("\\\n", " ").split("\n") if _is_case(line)
    ]


def _is_case(line: str) -> bool:
    return any(_is_the_projects(words) or words[0] in ("diff", "cmp") for words in _programs(line))


def _runs_several(line: str) -> bool:
    """Return whether `line` may run several tests, so that a failure can keep one from starting."""
    return sum(map(_is_the_projects, _programs(line))) > 1 or bool(
        re.search(r"\b(?:for|while)\s.*\bdo\s", line)
    )


def _case(name: str, status: int, printed: Output) -> Case:
    if status == 0:
        return Case(name=name, outcome="passed")
    case = failure(name, str(printed), reason=f"exit status {status}", facts=CUT_SHORT * _runs_several(name))
    return replace(case, reason=f"killed by {case.signal}") if case.signal else case


def _programs(line: str) -> Iterator[list[str]]:
    """Yield the words of each simple command in a shell's `line`, from the program's name on."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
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
