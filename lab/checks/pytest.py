"""`pytest`: Python tests, each a case, run by the target's Python or by the build machine's."""

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lab.checks.kind import Cell, CheckKind
from lab.checks.suites.findings import NoTests, SuiteRun, judge_suite
from lab.config.fields import Many
from lab.results.finding import Finding


def _words(value: Any) -> Any:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"`{value}` has a quote that is not closed; close it, or write a list") from None


class Pytest(CheckKind[SuiteRun]):
    """Runs pytest, and records each test as a case."""

    key = "pytest"
    shorthand = "path"
    has_cases = True
    runs_tests = True

    path: Many[Annotated[str, Field(min_length=1)]] = ()
    """Files, folders or test ids, relative to `$BUILD`. Without any, the `testpaths` configured there."""
    args: Annotated[Many[str], BeforeValidator(_words)] = ()
    folder: str | None = None
    """Where pytest starts, if not in `$BUILD`."""
    python: Literal["target", "host"] = "target"
    split: bool | None = None
    """Whether to use idle cores. By default, long suites do."""
    no_tests: NoTests = "failed"
    """The outcome if no test runs. `error` suits a command that is only a guess."""

    @property
    def takes_turns(self) -> bool:
        return True

    def pip(self) -> tuple[str, ...]:
        return ("pytest:target",) if self.python == "target" else ("pytest", "pytest-testinfra")

    def command(self) -> str:
        # Double quotes, so that the shell expands `$NAME` as the lab does.
        words = (
            '"' + re.sub(r'["`\\]|\$(?![\w{])', r"\\\g<0>", word) + '"' if "$" in word else shlex.quote(word)
            for word in (*self.path, *self.args)
        )
        # The lab's plug-ins are left out: in the cell, testinfra's own `host` is the cell too.
        python = "python3" if self.python == "host" else '"$PYTHON"'
        return f"{self._there}{python} -m pytest {' '.join(words)}"

    @property
    def _there(self) -> str:
        return f"cd {shlex.quote(self.folder)} && " if self.folder else ""

    def collect(self, cell: Cell) -> SuiteRun:
        from lab.checks.suites.driver import SuiteDriver
        from lab.checks.suites.pytest import Pytest as PytestRunner

        arguments = tuple(map(cell.expand, (*self.path, *self.args)))
        runner = PytestRunner(arguments, self.python == "host", cell.out, cell.emulated, self._there)
        return SuiteDriver(cell, runner).run(self.split)

    def judge(self, evidence: SuiteRun, reference: SuiteRun | None) -> Finding:
        return judge_suite(evidence, self.no_tests)
