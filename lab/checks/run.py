"""`run`: a command that must exit with status 0."""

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

    def command(self) -> str:
        return self.script

    def collect(self, cell: Cell) -> Exit:
        return cell.run(self.script)

    def judge(self, evidence: Exit, reference: Exit | None) -> Finding:
        return Finding.of(evidence)
