"""JUnit XML, as a stream: a report may be larger than memory."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from xml.parsers import expat

from lab.checks.suites.parsing import Output, ParsedRun, UniqueNames, failure, one_line
from lab.results.model import Case
from lab.system.text import printable

# Runners copy their tests' output into the report, with characters that XML forbids.
_FORBIDDEN = re.compile(rb"\x1b\[[0-9;]*+m|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed", "ignored", "pending", "todo")
_FAULTS = ("failure", "error")


def read_junit(reports: Mapping[str, Path]) -> ParsedRun:
    parsed, names = ParsedRun(), UniqueNames()
    for shown, path in sorted(reports.items()):
        report = _Report(parsed, names)
        try:
            report.parse(path)
        except (expat.ExpatError, ValueError, LookupError) as error:
            parsed.problem = parsed.problem or one_line(f"wrote a damaged report, {shown}: {error}")
        if report.counts_failures and not report.failures:
            parsed.problem = parsed.problem or f"counts failures in {shown} that belong to no test"
    return parsed


class _Report:
    """Parses one XML report, and adds its cases to `parsed`."""

    def __init__(self, parsed: ParsedRun, names: UniqueNames) -> None:
        self.parsed, self.names = parsed, names
        self.counts_failures, self.failures = False, 0
        self.suites: list[str] = []
        self.test: dict[str, str] | None = None
        self.marks: dict[str, str] = {}
        """The first failure, error or skipped element of the test, with its message."""
        self.printed = Output()

    def parse(self, path: Path) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = _refuse_entities
        with path.open("rb") as file:
            data = file.read(1 << 16).lstrip()
            wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
            while data:
                parser.Parse(data if wide else _FORBIDDEN.sub(b"", data))
                data = file.read(1 << 20)
        parser.Parse(b"", True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("testsuite", "testsuites"):
            self.suites.append(attributes.get("name", ""))
            counts = (attributes.get(key, "") for key in ("failures", "errors"))
            self.counts_failures |= any(count.isdecimal() and count.strip("0") for count in counts)
        elif tag == "testcase":
            self.test, self.marks, self.printed = attributes, {}, Output()
        elif tag in (*_FAULTS, "skipped"):
            self.counts_failures |= tag in _FAULTS
            self.marks.setdefault(tag, attributes.get("message") or attributes.get("type") or "")
            if attributes.get("type") == "pytest.xfail":
                self.marks["xfail"] = ""

    def _text(self, text: str) -> None:
        if self.test is not None and text.strip():
            for line in text.strip("\n").split("\n"):
                self.printed.add(line)

    def _end(self, tag: str) -> None:
        if tag in ("testsuite", "testsuites"):
            self.suites.pop()
        elif tag == "testcase" and self.test is not None:
            self.parsed.cases.add(self._case(self.test))
            self.test = None

    def _case(self, test: dict[str, str]) -> Case:
        own = test.get("name") or "unnamed"
        group = test.get("classname") or (self.suites[-1] if self.suites else "")
        name = self.names.unique(" ".join(printable(own if group in ("", own) else f"{group}.{own}").split()))
        seconds, status = _seconds(test.get("time", "")), test.get("status", "").lower()
        faults = [self.marks[tag] for tag in _FAULTS if tag in self.marks]
        if faults or status in ("fail", "failed"):
            self.failures += 1
            message = next(filter(None, faults), None)
            return failure(name, str(self.printed) or message or "", reason=message, seconds=seconds)
        if "skipped" in self.marks or status in _NOT_RUN or test.get("result") in _NOT_RUN:
            reason = one_line(self.marks.get("skipped", "")) or None
            return Case(name=name, outcome="xfailed" if "xfail" in self.marks else "skipped", reason=reason)
        return Case(name=name, outcome="passed", seconds=seconds)


def _refuse_entities(*_: object) -> None:
    raise ValueError("it declares entities")


def _seconds(text: str) -> float | None:
    try:
        seconds = float(text)
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) else None
