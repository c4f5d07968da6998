"""`run`: a command that must exit with status 0."""

from typing import Annotated

from pydantic import Field

from lab.checks.kind import Cell, CheckKind
from lab.config.fields import Script
from lab.results.exit import Exit
from lab.results.finding import Finding


class RunCheck(CheckKind[Exit]):
    """Runs a script, which passes if it exits with status 0."""

    key = "run"
    shorthand = "script"
    runs_tests = True

    script: Script
    skip_status: Annotated[int, Field(ge=1, le=255)] | None = None
    """The exit status by which the script says that it can't test anything here."""

    def command(self) -> str:
        return self.script

    def collect(self, cell: Cell) -> Exit:
        return cell.run(self.script)

    def judge(self, evidence: Exit, reference: Exit | None) -> Finding:
        if evidence.status == self.skip_status and not evidence.stopped:
            return Finding(outcome="skipped", reason="it skipped itself")
        return Finding.of(evidence)
