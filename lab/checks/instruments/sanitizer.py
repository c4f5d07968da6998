"""What the sanitizers share: their options, and the reading of their reports."""

import mmap
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import ClassVar, Self

from lab.checks.instruments.instrument import NOTICE_COMPILERS, FaultFinder, RunPass, started_compiler
from lab.checks.kind import Cell
from lab.checks.observer import RECORDS, Setup
from lab.logs.excerpt import excerpt_of
from lab.logs.excerpt_headlines import own_frame
from lab.results.instrumented import Fault, Findings, Pass, newly_failed
from lab.results.model import CheckResult
from lab.results.symptoms import output_lines
from lab.system import elf_header
from lab.system.files import walk
from lab.toolchains.commands import PROBE_PROGRAMS

# A runner may swallow a report, and a script may ignore the exit status. A file is always found.
TO_FILES = f"log_path={RECORDS}/report:log_exe_name=1:allow_addr2line=1"
# Sanitizers make compilers warn of what is not there.
COMMON_FLAGS = "-g1 -Wno-error"
_PRINTED = "printed"
"""The pass that follows a fault. Its reports are in the output, which tells whose case each is."""
_SIGNALS = "signals"
"""The pass for a test that fails only in the sanitizer's build. The sanitizer then explains its crash."""
_REPEATS = "repeats"
LEAVE_SIGNALS = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
PRELOADED = "preloaded"
"""The pass for a program such as Python, which lacks the sanitizer and loads a library that has it."""
# Clang's run-time library asks another program for function names, and knows it by its file's name.
_ADDR2LINE = "/lab/addr2line"
_START = re.compile(
    r"==\d+== ?ERROR: \w+Sanitizer: |WARNING: ThreadSanitizer: |[^\s:]+:\d+(?::\d+)?: runtime error: "
)
_NOT_LOADED = re.compile(
    r"ASan runtime does not come first|undefined symbol: __(a|ub|t)san_|libtsan.*static TLS"
)
_GLOBAL = re.compile(r"(?:of global variable|Location is global) '([^']+)'")
_ALLOCATED = re.compile(r"allocated by .*thread.*:$")
_MOST_ROUNDS = 5
_MOST_LINES = 100
_MOST_REPORTS = 1000


class Sanitizer(FaultFinder):
    """An instrument that the compiler builds in, and that writes its own reports."""

    variable: ClassVar[str]
    options: ClassVar[str]
    blames_crashes: ClassVar[bool] = True
    quiet_exit: ClassVar[str] = ""
    """The option by which a program that had a fault still ends as it would have."""
    repeats: ClassVar[str] = ""
    """The option by which it reports a further fault of the same instruction, if it needs one."""
    symbol: ClassVar[bytes]
    """The start of the names of its run-time functions."""
    library: ClassVar[str]
    """GCC's run-time library, which serves for Clang's code too."""

    def is_in(self, build: Path) -> bool:
        for entry in walk(build):
            if entry.is_file(follow_symlinks=False) and elf_header.of_file(Path(entry)):
                with open(entry, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    if data.find(self.symbol) >= 0:
                        return True
        return False

    def faults_in_build(self, records: Path) -> tuple[Fault, ...]:
        # Some of a build system's probes are wrong on purpose.
        probes = tuple(f"report.{name}" for name in PROBE_PROGRAMS)
        return self._faults(file for file in _report_files(records) if not file.name.startswith(probes))

    def passes(self, run: RunPass, ordinary: CheckResult) -> Iterator[Pass]:
        watching = self
        if (done := run(watching)).findings.is_void:
            done = run(watching := replace(self, which=PRELOADED))
        if done.findings.faults and self.repeats:
            done = watching._with_repeats(run, done)
        yield done
        if done.findings.faults:
            yield from watching._by_case(run, done)
        elif self.blames_crashes and not done.completed and (failed := newly_failed(ordinary, done)):
            explained = run(watching._then(_SIGNALS), frozenset(filter(None, failed)))
            # A test that crashes on purpose may have run too, and then it is unclear whose report is which.
            is_clear = set(newly_failed(ordinary, explained)) <= set(failed)
            yield explained if is_clear else _with_crashes(done, failed)

    def _with_repeats(self, run: RunPass, first: Pass) -> Pass:
        """Add the faults that an earlier one at the same instruction hid. A loop may report without end."""
        seconds = 3 * (first.record.seconds if first.record else 0) + 5
        again = run(replace(self._then(_REPEATS), time_limit=seconds))
        known = {fault.identity for fault in first.findings.faults}
        more = {one.identity: one for one in again.findings.faults if one.identity not in known}
        # How far a flood has come is chance.
        if not again.record or again.record.seconds >= seconds or again.findings.faults[_MOST_REPORTS - 1 :]:
            return first
        faults = (*first.findings.faults, *more.values())
        return replace(first, findings=replace(first.findings, faults=faults))

    def _by_case(self, run: RunPass, first: Pass) -> Iterator[Pass]:
        """Run it so that a fault ends its case, and again for the cases that this kept from running."""
        left = frozenset(case.name for case in first.record.cases) if first.record else frozenset()
        unclaimed = {fault.identity for fault in first.findings.faults}
        for number in range(_MOST_ROUNDS):
            if not (left and unclaimed):
                break
            yield (done := run(self._then(f"{number or ''}{_PRINTED}"), left if number else frozenset()))
            ran = (
                {case.name for case in done.record.cases if case.outcome != "skipped"}
                if done.record
                else set()
            )
            causes = {fault.identity for fault in done.findings.faults}
            left, unclaimed = left - ran, unclaimed - causes if unclaimed & causes else set()

    def _then(self, which: str) -> Self:
        return replace(self, which="-".join(filter(None, [self.which, which])))

    def prepare(self, cell: Cell) -> Setup:
        is_printed = self.which.endswith((_PRINTED, _SIGNALS))
        where = "log_path=stderr" if is_printed else f"{self.quiet_exit}:{TO_FILES}"
        # It goes on after a fault, which may be an old one. And a test may crash on purpose.
        own = f"{self.options}:halt_on_error={is_printed:d}:external_symbolizer_path={_ADDR2LINE}"
        own += "" if _SIGNALS in self.which else f":{LEAVE_SIGNALS}"
        own += f":{self.repeats}" if _REPEATS in self.which else ""
        env = {
            # The scenario's own options come later, and so win.
            self.variable: f"{own}:{cell.env.get(self.variable, '')}:{where}",
            # Pytest would lose what a dying test wrote to its standard error.
            "PYTEST_ADDOPTS": f"--capture=sys {cell.env.get('PYTEST_ADDOPTS', '')}",
        }
        if PRELOADED in self.which:
            # By soname, so that the build machine's shell finds its own. A throw needs libstdc++.
            path = f"$($CC -print-file-name={self.library})"
            soname = cell.ask(f"$OBJDUMP -p {path} | sed -n 's/ *SONAME *//p'").strip()
            env |= {"LD_PRELOAD": f"{soname} libstdc++.so.6", "LSAN_OPTIONS": "detect_leaks=0"}
        addr2line = f'#!/bin/sh\nexec {cell.env["OBJDUMP"].removesuffix("objdump")}addr2line "$@"\n'
        return Setup(
            env={**NOTICE_COMPILERS.env, **env}, files={**NOTICE_COMPILERS.files, _ADDR2LINE: addr2line}
        )

    def read(self, cell: Cell, log: Path, records: Path) -> Findings:
        if not self.which and any(map(_NOT_LOADED.search, output_lines(log))):
            return Findings(is_void=True)
        files = _report_files(records)
        faults = (*self._faults(files), *(replace(fault, from_output=True) for fault in self._faults([log])))
        if _REPEATS in self.which:
            return Findings(faults=faults, is_void=True)
        for file in files:
            cell.log("\n".join(islice(output_lines(file), _MOST_LINES)))
        return Findings(faults=faults, started_compiler=started_compiler(records))

    def _faults(self, files: Iterable[Path]) -> tuple[Fault, ...]:
        reports = islice((report for file in files for report in _reports(file)), _MOST_REPORTS)
        return tuple(filter(None, map(self.fault_of, reports)))

    def fault_of(self, report: list[str]) -> Fault | None:
        found = excerpt_of("\n".join(report))
        if not found.sanitizer:
            return None
        return Fault(found.sanitizer, found.sanitizer, found.text, report[0], object=_object_in(report))


def _object_in(report: list[str]) -> str:
    """Return the name of the global variable that `report` is about, or where its block was allocated."""
    for number, line in enumerate(report):
        if named := _GLOBAL.search(line):
            return f"`{named[1]}`"
        if _ALLOCATED.search(line) and (frame := own_frame(list(takewhile(str.strip, report[number:])))):
            return f"a block from {frame.rpartition(' at ')[2]}"
    return ""


def _with_crashes(done: Pass, failed: Collection[str]) -> Pass:
    faults = []
    for case in done.record.cases if done.record else ():
        if case.name in failed and case.signal in ("SIGSEGV", "SIGBUS", "SIGFPE"):
            cause = f"killed by {case.signal}, only in the build for `{done.instrument}`"
            faults.append(Fault(cause, cause, cause, cause, cases=frozenset({case.name})))
    return replace(done, findings=replace(done.findings, faults=tuple(faults)))


def _report_files(records: Path) -> list[Path]:
    """Return the reports below `records`, oldest first."""
    files = (file for file in records.rglob("report.*") if file.is_file() and not file.is_symlink())
    return sorted(files, key=lambda file: file.stat().st_mtime_ns)[:_MOST_REPORTS]


def _reports(file: Path) -> Iterator[list[str]]:
    report: list[str] = []
    for line in output_lines(file):
        if start := _START.search(line):
            yield from filter(None, [report])
            report = [line[start.start() :].rstrip()]
        elif 0 < len(report) < _MOST_LINES:
            report.append(line)
    yield from filter(None, [report])
