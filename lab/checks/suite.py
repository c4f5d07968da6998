"""`suite`: the project's own tests, each a case with its own verdict."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from lab.checks.kind import Cell, Finding, Kind
from lab.checks.suite_judgement import SuiteRun, fault_of, judge_suite
from lab.config.fields import Script
from lab.results.exit import Exit

if TYPE_CHECKING:
    from lab.checks.suites.reading import Reading
    from lab.checks.suites.runner import Runner

_REPORTS = "$OUT/*.xml"


class Suite(Kind[SuiteRun]):
    key = "suite"
    has_cases = True

    run: Script
    format: Literal["ctest", "gtest", "benchdnn", "junit", "tap"]
    report: str | None = None
    """For `junit`: the path or glob of the XML files that the command writes."""
    split: bool | None = None
    """Whether to use idle cores. By default, long suites do."""

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        if self.report is not None and self.format != "junit":
            raise ValueError(
                f"`report` is for `format: junit`; {self.format} is read from the output, so remove it"
            )
        if self.split and self.format in ("junit", "tap"):
            raise ValueError(
                f"a {self.format} suite can't be split, since it can't be listed; remove `split`"
            )
        return self

    def command(self) -> str:
        return self.run

    def collect(self, cell: Cell) -> SuiteRun:
        from lab.checks.suite_driver import drive
        from lab.checks.suites.benchdnn import Benchdnn
        from lab.checks.suites.ctest import Ctest
        from lab.checks.suites.gtest import Gtest

        if self.format in ("junit", "tap"):
            return self._run_once(cell)
        runners: dict[str, Runner] = {
            "ctest": Ctest(self.run),
            "gtest": Gtest(self.run),
            "benchdnn": Benchdnn(self.run),
        }
        return drive(cell, runners[self.format], self.split)

    def judge(self, evidence: SuiteRun, reference: SuiteRun | None) -> Finding:
        return judge_suite(evidence)

    def _run_once(self, cell: Cell) -> SuiteRun:
        """JUnit and TAP are formats, not programs, so there is no way to ask for one test."""
        from lab.checks.suite_driver import scratch_output
        from lab.checks.suites.reading import lines
        from lab.checks.suites.tap import read_tap

        with scratch_output(cell) as output:
            stdout = output.with_name("stdout")
            stdout.touch()
            if self.format == "tap":
                exit = cell.run(self.run, stdout=stdout, output=output)
                reading = read_tap(lines(stdout))
            else:
                exit, reading = self._run_junit(cell, stdout, output)
            fault = fault_of(reading, exit, output)
        cases = tuple(case for case in reading.cases.values() if cell.wants(case.name))
        return SuiteRun(
            cases=cases,
            faults=(fault,) if fault else (),
            statuses=frozenset({exit.status} - {0}),
            unselected=not (cases or fault),
        )

    def _run_junit(self, cell: Cell, stdout: Path, output: Path) -> tuple[Exit, "Reading"]:
        from lab.checks.suites.junit import read_junit
        from lab.checks.suites.reading import Reading, lines

        pattern = self.report or _REPORTS
        # A report that the build left behind says nothing of this CPU.
        stale = {name: path.stat().st_mtime_ns for name, path in cell.find(pattern).items()}
        exit = cell.run(self.run, stdout=stdout, output=output)
        reports = {
            name: path
            for name, path in cell.find(pattern).items()
            if stale.get(name) != path.stat().st_mtime_ns
        }
        if not reports and self.report is None and next(filter(None, lines(stdout)), "").startswith("<"):
            reports = {"standard output": stdout}
        return exit, read_junit(reports) if reports else Reading(flaw=f"wrote no report to {pattern}")
