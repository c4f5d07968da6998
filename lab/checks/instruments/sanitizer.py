"""What the sanitizers share: their options, and their passes."""

import mmap
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import ClassVar, Self

from lab.checks.instruments.instrument import (
    MOST_TURNS,
    NOTICE_COMPILERS,
    FaultFinder,
    RunPass,
    started_compiler,
)
from lab.checks.instruments.sanitizer_reports import (
    MOST_LINES,
    MOST_REPORTS,
    fault_of,
    report_files,
    reports_in,
)
from lab.checks.kind import Cell
from lab.checks.observer import RECORDS, Setup
from lab.results.faults import Fault, Site, distinct
from lab.results.instrumented import Findings, Pass, faults_by_case, newly_failed
from lab.results.model import CheckResult
from lab.results.symptoms import output_lines
from lab.system import elf_header
from lab.system.files import walk
from lab.toolchains.commands import PROBE_PROGRAMS

# A runner may swallow a report, and a script may ignore the exit status. A file is always found.
TO_FILES = f"log_path={RECORDS}/report:log_exe_name=1:allow_addr2line=1"
# Sanitizers make compilers warn of what is not there. A tail call would drop its caller from the stack.
COMMON_FLAGS = "-g1 -Wno-error -fno-optimize-sibling-calls"
_PRINTED = "printed"
"""The pass that follows a fault. Its reports are in the output, which tells whose case each is."""
_SIGNALS = "signals"
"""The pass for a test that fails only in the sanitizer's build. The sanitizer then explains its crash."""
_REPEATS = "repeats"
_ALONE = "alone"
"""The pass of one case by itself."""
LEAVE_SIGNALS = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
PRELOADED = "preloaded"
"""The pass for a program such as Python, which lacks the sanitizer and loads a library that has it."""
# Clang's run-time library asks another program for function names, and knows it by its file's name.
_ADDR2LINE = "/lab/addr2line"
_TEST_BODY = re.compile(r"(\w+)_Test::TestBody")
_NOT_LOADED = re.compile(
    r"ASan runtime does not come first|undefined symbol: __(a|ub|t)san_|libtsan.*static TLS"
)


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
        return self._faults(file for file in report_files(records) if not file.name.startswith(probes))

    def passes(self, run: RunPass, ordinary: CheckResult) -> Iterator[Pass]:
        watching = self
        if (done := run(watching)).findings.is_void:
            done = run(watching := replace(self, which=PRELOADED))
        if faults := done.findings.faults:
            known = {fault.site for fault in faults}
            faults += distinct(one for one in watching._repeated(run, done) if one.site not in known)
            printed = list(watching._then(_PRINTED).to_the_end(run, ordinary)) if ordinary.cases else []
            faults = _with_programs(watching._with_owners(run, faults, printed, ordinary), printed, ordinary)
            faults = tuple(_with_test_body(fault, ordinary) for fault in faults)
            yield replace(done, findings=replace(done.findings, faults=faults), tells_cases=False)
            yield from printed
            return
        yield done
        if self.blames_crashes and not done.completed and (failed := newly_failed(ordinary, done)):
            explained = run(watching._then(_SIGNALS), frozenset(filter(None, failed)))
            # A test that crashes on purpose may have run too, and then it is unclear whose report is which.
            is_clear = set(newly_failed(ordinary, explained)) <= set(failed)
            yield explained if is_clear else _with_crashes(done, failed)

    def _repeated(self, run: RunPass, first: Pass, cases: frozenset[str] = frozenset()) -> tuple[Fault, ...]:
        """Return the faults with those that an earlier one at the same instruction hid, if it hides any."""
        if not (first.findings.faults and self.repeats):
            return ()
        # A loop may report without end, and how far such a flood has come is chance.
        seconds = 3 * (first.record.seconds if first.record else 0) + 5
        again = run(replace(self._then(_REPEATS), time_limit=seconds), cases)
        is_whole = again.record and again.record.seconds < seconds
        return again.findings.faults if is_whole and len(again.findings.faults) < MOST_REPORTS else ()

    def _with_owners(
        self, run: RunPass, faults: tuple[Fault, ...], printed: list[Pass], ordinary: CheckResult
    ) -> tuple[Fault, ...]:
        """Run each faulty case alone, since it has printed only its first fault."""
        cases = (faults_by_case(one.findings.faults, one.record.cases) for one in printed if one.record)
        firsts = {name: own[0].site for by_name in cases for name, own in by_name.items()}
        # A runner can't choose among the cases inside its tests.
        tests = [name for name in firsts if not any(name.startswith(f"{other}.") for other in firsts)]
        owners: dict[Site, set[str]] = defaultdict(set)
        for name in tests if distinct(faults)[1:] and len(tests) <= MOST_TURNS else ():
            alone = replace(self._then(_ALONE), spared=frozenset(one.name for one in ordinary.cases) - {name})
            done = run(alone, only := frozenset([name]))
            seen = alone._repeated(run, done, only) or done.findings.faults
            for site in _in_process_of(firsts[name], seen):  # Some runners run the other cases all the same.
                owners[site].add(name)
        return tuple(replace(fault, cases=frozenset(owners[fault.site])) for fault in faults)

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
        files = report_files(records)
        faults = (*self._faults(files), *(replace(fault, from_output=True) for fault in self._faults([log])))
        if _REPEATS in self.which or _ALONE in self.which:
            return Findings(faults=faults, is_void=True)
        for file in files:
            cell.log("\n".join(islice(output_lines(file), MOST_LINES)))
        return Findings(faults=faults, started_compiler=started_compiler(records))

    def _faults(self, files: Iterable[Path]) -> tuple[Fault, ...]:
        reports = islice(((file, report) for file in files for report in reports_in(file)), MOST_REPORTS)
        found = ((file, self.fault_of(report)) for file, report in reports)
        return tuple(replace(fault, process=file.name) for file, fault in found if fault)

    def fault_of(self, report: list[str]) -> Fault | None:
        return fault_of(report)


def _in_process_of(first: Site, faults: Iterable[Fault]) -> list[Site]:
    """Return the faults of the process that began with `first`, if there is just one such process."""
    processes: dict[str, list[Site]] = {}
    for fault in faults:
        processes.setdefault(fault.process, []).append(fault.site)
    found = [sites for sites in processes.values() if sites[0] == first]
    return found[0] if len(found) == 1 else []


def _with_programs(
    faults: tuple[Fault, ...], printed: list[Pass], ordinary: CheckResult
) -> tuple[Fault, ...]:
    """Give each fault that no case has shown to the case that runs its program, if just one does."""
    shown = {fault.site for one in printed for fault in one.findings.faults}
    runners = defaultdict(list)
    for case in ordinary.cases:
        runners[f"report.{case.program.rpartition('/')[2]}"].append(case.name)

    def owned(fault: Fault) -> Fault:
        names = runners[fault.process.rpartition(".")[0]]
        is_loose = not fault.cases and fault.site not in shown
        return replace(fault, cases=frozenset(names)) if is_loose and len(names) == 1 else fault

    return tuple(map(owned, faults))


def _with_test_body(fault: Fault, ordinary: CheckResult) -> Fault:
    """Give `fault` to the GoogleTest case in its stack too. A runner can't run such a case alone."""
    if not (body := _TEST_BODY.search(fault.report)):
        return fault
    within = tuple(f"{name}." for name in fault.cases) or ""
    names = [
        case.name
        for case in ordinary.cases
        if case.name.startswith(within)
        and case.name.split(".")[2:]
        and "_".join(case.name.split(".")[-2:]) == body[1]
    ]
    return replace(fault, cases=fault.cases.union(names)) if len(names) == 1 else fault


def _with_crashes(done: Pass, failed: Collection[str]) -> Pass:
    faults = []
    for case in done.record.cases if done.record else ():
        if case.name in failed and case.signal in ("SIGSEGV", "SIGBUS", "SIGFPE"):
            cause = f"killed by {case.signal}, only in the build for `{done.instrument}`"
            faults.append(Fault(cause, cause, cause, cause, Site(cause), cases=frozenset({case.name})))
    return replace(done, findings=replace(done.findings, faults=tuple(faults)))
