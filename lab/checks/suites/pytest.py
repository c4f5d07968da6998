"""pytest, which reports to the lab through the plug-in in `pytest_plugin/`."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lab.checks.suites.parsing import CUT_SHORT, Output, ParsedRun, failure, lines, one_line
from lab.checks.suites.runner import PART, Command, Runner
from lab.errors import LabError
from lab.logs.excerpt import excerpt_of
from lab.logs.excerpt_headlines import CHAINED
from lab.results.model import STANDS_FOR, Case, Fact, Outcome
from lab.system.text import printable
from lab.toolchains.time_limits import SLOWDOWN

_PLUGIN = Path(__file__).with_name("pytest_plugin")
_NO_TESTS_COLLECTED, _GAVE_UP = "5", "3"
"""pytest gives up on a script that exits as it is imported."""
_MAX_EVENT = 1 << 20
_NO_PYTEST = ("No module named pytest", "python3: command not found", ": : command not found")
_CHAINED = re.compile(rf"(?m)^{CHAINED}$")
_NOT_FAILED: dict[str, Outcome] = {"passed": "passed", "skipped": "skipped", "xfailed": "xfailed"}


@dataclass(frozen=True)
class Pytest(Runner):
    """Lists, selects and reads pytest's tests."""

    arguments: tuple[str, ...]
    on_host: bool
    out: Path
    """`$OUT`, where the plug-in leaves its files."""
    emulated: bool = False
    prelude: str = ""
    lists_first = True

    def listing(self, folder: Path) -> Command:
        return self._command(folder, ["--collect-only", "-qq"], {})

    def command(self, names: Sequence[str] | None, folder: Path, cores: int) -> Command:
        if names is None:
            return self._command(folder, [], {})
        (folder / "names.json").write_text(json.dumps(list(names)))
        return self._command(folder, [], {"LAB_PYTEST_NAMES": f"/lab/in/{PART}/names.json"})

    def _command(self, folder: Path, options: list[str], env: dict[str, str]) -> Command:
        python = "python3" if self.on_host else '"$PYTHON"'
        plugins = ["-p", "lab_pytest"]
        if self.on_host:
            plugins += ["-p", "no:pytest11.testinfra", "-p", "lab_testinfra"]
        words = shlex.join([*plugins, "--continue-on-collection-errors", *self.arguments, *options])
        script = f"PYTHONPATH=/lab/in/pytest${{PYTHONPATH:+:$PYTHONPATH}} {python} -m pytest {words}"
        env |= {"LAB_PYTEST_SLOWDOWN": str(SLOWDOWN)} if self.emulated else {}
        return Command(
            self.prelude + script, {"LAB_PYTEST_REPORT": f".pytest-{folder.name}", **env}, {"pytest": _PLUGIN}
        )

    def read_so_far(self, output: Path, names: Sequence[str] | None, out: Path) -> ParsedRun:
        with suppress(OSError):
            return read_events(out / f".pytest-{output.parent.name}.jsonl")
        return ParsedRun()

    def read(self, output: Path, names: Sequence[str] | None) -> ParsedRun:
        stem = f".pytest-{output.parent.name}"
        events, stderr = self.out / f"{stem}.jsonl", self.out / f"{stem}.stderr"
        try:
            if not events.is_file():
                if missing := next((line for line in lines(output) if line.endswith(_NO_PYTEST)), None):
                    raise LabError(f"pytest can't start in this image: {one_line(missing)}")
                return ParsedRun()
            parsed = read_events(events)
            if parsed.running:
                parsed.running = dict.fromkeys(parsed.running, _crash_output(stderr, output))
            return parsed
        finally:
            for path in (events, stderr):
                if path.is_file():
                    path.unlink()


def _crash_output(stderr: Path, output: Path) -> str:
    """What a crashed test wrote to standard error, and the stack that Python's fault handler printed."""
    printed = Output()
    for line in lines(stderr) if stderr.is_file() else ():
        printed.add(line)
    fatal = False
    for line in lines(output):
        if (at := line.find("Fatal Python error")) >= 0:
            fatal, line = True, line[at:]
        if fatal and not any(frame in line for frame in ("/_pytest/", "/pluggy/", "/pytest/", "runpy")):
            printed.add(line)
    return str(printed)


def _events(path: Path) -> Iterator[dict[str, Any]]:
    # The job may still be running, and could put a link or a pipe in the file's place.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        while line := file.readline(_MAX_EVENT):
            try:
                event = json.loads(line)
            except (ValueError, RecursionError):
                continue  # a crash cut it short
            if isinstance(event, dict) and all(isinstance(value, str) for value in event.values()):
                yield event


def read_events(path: Path) -> ParsedRun:
    parsed = ParsedRun(problem="ended before pytest had finished")
    for event in _events(path):
        kind, name = event.get("event"), printable(event.get("name", ""))
        if kind == "listed":
            parsed.listed.append(name)
        elif kind == "started":
            parsed.running[name] = ""
        elif kind == "finished":
            parsed.problem, parsed.idle = None, event.get("status") in (_NO_TESTS_COLLECTED, _GAVE_UP)
        elif kind in ("result", "collected"):
            parsed.running.pop(name, None)
            parsed.cases.add(_case(name, event))
            if kind == "collected":
                parsed.listed.append(name)
                if event.get("outcome") == "failed":
                    parsed.shared.add(name)
                    parsed.cases[name] = replace(
                        parsed.cases[name], facts=(*CUT_SHORT, Fact(STANDS_FOR, name))
                    )
    return parsed


def _case(name: str, event: dict[str, str]) -> Case:
    reason, time = event.get("reason"), event.get("ms", "")
    seconds = int(time) / 1000 if time.isdecimal() and len(time) < 15 else None
    if outcome := _NOT_FAILED.get(event.get("outcome", "")):
        return Case(name=name, outcome=outcome, reason=one_line(reason) if reason else None, seconds=seconds)
    # NumPy starts its messages on a new line, and says what differs only in the lines after that.
    message, is_a_block = re.subn(r"\A(\S+:) *\n\s*", r"\1 ", reason or "")
    first = message.partition("\n")[0]
    case = failure(name, output := event.get("output", ""), reason=first or None, seconds=seconds)
    if is_a_block and case.reason == one_line(first):
        case = replace(case, reason=one_line(re.sub(r"(?<![:,])\s*\n\s*", "; ", message.strip())))
    if child := event.get("child"):
        case = replace(case, reason=one_line(f"{child}; {case.reason}"))
    elif not first:  # An error in collection has only its traceback.
        case = replace(case, reason=re.sub(r"^E ", "", case.reason or ""))
    # The reason is the last of a chain of exceptions.
    *earlier, last = _CHAINED.split(output)
    return replace(case, excerpt=excerpt_of(last).text or None) if earlier else case
