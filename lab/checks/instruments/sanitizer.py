"""What the sanitizers share: their options, and the reading of their reports."""

import mmap
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import ClassVar

from lab.checks.instruments.instrument import NOTICE_COMPILERS, Instrument, Setup
from lab.checks.kind import Cell
from lab.logs.excerpt import excerpt_of
from lab.results.instrumented import Fault, Findings
from lab.results.symptoms import output_lines
from lab.system.files import walk

_START = re.compile(r"==\d+== ?ERROR: \w+Sanitizer: |[^\s:]+:\d+(?::\d+)?: runtime error: ")
_MOST_LINES = 100
_MOST_REPORTS = 1000


class Sanitizer(Instrument):
    """An instrument that the compiler builds in, and that prints its own reports."""

    variable: ClassVar[str]
    options: ClassVar[str]
    symbol: ClassVar[bytes]
    """The start of the names of its run-time functions."""

    def is_in(self, build: Path) -> bool:
        for entry in walk(build):
            if entry.is_file(follow_symlinks=False) and entry.stat().st_size:
                with open(entry, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    if data[:4] == b"\x7fELF" and data.find(self.symbol) >= 0:
                        return True
        return False

    def prepare(self, cell: Cell, which: str) -> Setup:
        # The scenario's own options come last, and so win. Pytest would lose what a dying test wrote to fd 2.
        added = {self.variable: f"{self.options}:", "PYTEST_ADDOPTS": "--capture=sys "}
        env = {name: text + cell.env.get(name, "") for name, text in added.items()}
        return Setup(env={**NOTICE_COMPILERS.env, **env}, files=NOTICE_COMPILERS.files)

    def read(self, cell: Cell, log: Path, records: Path) -> Findings:
        faults = []
        for report in islice(_reports(log), _MOST_REPORTS):
            found = excerpt_of("\n".join(report))
            if found.sanitizer:
                faults.append(Fault(found.sanitizer, found.sanitizer, found.text, mark=report[0]))
        return Findings(faults=tuple(faults))


def _reports(log: Path) -> Iterator[list[str]]:
    report: list[str] = []
    for line in output_lines(log):
        if start := _START.search(line):
            yield from filter(None, [report])
            report = [line[start.start() :].rstrip()]
        elif 0 < len(report) < _MOST_LINES:
            report.append(line)
    yield from filter(None, [report])
