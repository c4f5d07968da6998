"""`suite`: the project's own tests, each a case with its own verdict."""

from typing import Literal, Self

from pydantic import model_validator

from lab.checks.kind import Cell, CommandKind, Finding
from lab.checks.suites.findings import NoTests, SuiteRun, judge_suite, with_missing

_UNLISTED = ("junit", "tap", "automake", "make")


class Suite(CommandKind[SuiteRun]):
    """Runs a project's test suite, and records each test as a case."""

    key = "suite"
    has_cases = True

    format: Literal["ctest", "gtest", "benchdnn", "junit", "tap", "automake", "make"]
    report: str | None = None
    """For `junit`: the path or glob of the XML files that the command writes."""
    split: bool | None = None
    """Whether to use idle cores. By default, long suites do."""
    no_tests: NoTests = "failed"
    """The outcome if no test runs. `error` suits a command that is only a guess."""

    @model_validator(mode="after")
    def _options_fit_the_format(self) -> Self:
        if self.report is not None and self.format != "junit":
            raise ValueError(
                f"`report` is for `format: junit`; {self.format} is read from the output, so remove it"
            )
        if self.split and self.format in _UNLISTED:
            raise ValueError(
                f"a {self.format} suite can't be split, since it can't be listed; remove `split`"
            )
        return self

    def collect(self, cell: Cell) -> SuiteRun:
        from lab.checks.suites import benchdnn, ctest, driver, gtest

        if self.format in _UNLISTED:
            return with_missing(driver.run_once(cell, self.run, self.format, self.report), cell.missing)
        runners = {"ctest": ctest.Ctest, "gtest": gtest.Gtest, "benchdnn": benchdnn.Benchdnn}
        script = benchdnn.with_driver(self.run, cell.env) if self.format == "benchdnn" else self.run
        run = driver.SuiteDriver(cell, runners[self.format](script)).run(self.split)
        return with_missing(run, cell.missing)

    def judge(self, evidence: SuiteRun, reference: SuiteRun | None) -> Finding:
        return judge_suite(evidence, self.no_tests)
