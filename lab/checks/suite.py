"""`suite`: the project's own tests, each a case with its own verdict."""

from typing import Literal, Self

from pydantic import model_validator

from lab.checks.kind import Cell, CommandKind
from lab.checks.suites.findings import NoTests, SuiteRun, judge_suite
from lab.results.finding import Finding

_UNLISTED = ("junit", "meson", "tap", "automake", "make")


class Suite(CommandKind[SuiteRun]):
    """Runs a project's test suite, and records each test as a case."""

    key = "suite"
    has_cases = True
    runs_tests = True

    format: Literal["ctest", "gtest", "benchdnn", "junit", "meson", "tap", "automake", "make", "cargo", "go"]
    report: str | None = None
    """For `junit` and `meson`: the path or glob of the reports that the command writes."""
    split: bool | None = None
    """Whether to use idle cores. By default, long suites do."""
    no_tests: NoTests = "failed"
    """The outcome if no test runs. `error` suits a command that is only a guess, and `skipped` a tool that
    knows all of a project's tests."""

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        if self.report is not None and self.format not in ("junit", "meson"):
            raise ValueError(
                f"`report` is for junit and meson; {self.format} is read from the output, so remove it"
            )
        if self.split and self.format in _UNLISTED:
            raise ValueError(
                f"a {self.format} suite can't be split, since it can't be listed; remove `split`"
            )
        return self

    @property
    def takes_turns(self) -> bool:
        return self.format != "junit"

    def collect(self, cell: Cell) -> SuiteRun:
        from lab.checks.suites import benchdnn, cargo, ctest, driver, gotest, gtest, whole
        from lab.checks.suites.runner import Runner

        if self.format in _UNLISTED:
            return whole.run_whole(cell, self.run, self.format, self.report, self.split)
        runner: Runner
        if self.format == "ctest":
            runner = ctest.Ctest.in_cell(self.run, cell)
        elif self.format == "gtest":
            runner = gtest.Gtest(self.run)
        elif self.format == "cargo":
            runner = cargo.Cargo(self.run, cell.env)
        elif self.format == "go":
            runner = gotest.GoTest(self.run, cell.env, skips=cell.cases.skips, skipped=cell.cases.skipped)
        else:
            runner = benchdnn.Benchdnn(benchdnn.with_driver(self.run, cell.env))
        return driver.SuiteDriver(cell, runner).run(self.split)

    def judge(self, evidence: SuiteRun, reference: SuiteRun | None) -> Finding:
        return judge_suite(evidence, self.no_tests)
