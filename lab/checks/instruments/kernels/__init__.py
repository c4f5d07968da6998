"""`kernels`: hold hand-written and generated aarch64 code to the calling convention. It needs no rebuild."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from lab.checks.instruments.instrument import FaultFinder, RunPass
from lab.checks.instruments.kernels.plan import INFINITY, Plan
from lab.checks.instruments.kernels.record import Calls, Watched
from lab.checks.instruments.kernels.search import Search
from lab.checks.kind import Cell
from lab.checks.observer import Setup
from lab.results.instrumented import Findings, Pass, newly_failed
from lab.results.model import CheckResult
from lab.targets.choose import Cpu

_PLAN = "/lab/kernels-plan"
_TRIAL = "trial"
_MOST_SEARCHES = 8


@dataclass(frozen=True)
class Kernels(FaultFinder):
    """Runs a check under the emulator's plugin, once with each kind of junk."""

    name = "kernels"
    slowdown = 3
    may_cause_hangs = True
    plan: Plan = field(default_factory=Plan)

    def obstacle(self, cpu: Cpu) -> str | None:
        return None if cpu.emulated and cpu.target.arch == "aarch64" else "it needs an emulated aarch64 CPU"

    def prepare(self, cell: Cell) -> Setup:
        return Setup(
            files={_PLAN: str(self.plan)},
            inputs={"qemu": cell.emulator_with_plugin()},
            qemu="/lab/in/qemu",
            qemu_options=("-plugin", f"lab,folder={self.records},kernels={_PLAN}"),
        )

    def read(self, cell: Cell, log: Path, records: Path) -> Findings:
        found = Calls(cell, records).findings(with_prototypes=not self.which)
        for report in dict.fromkeys(fault.report for fault in found.faults):
            cell.log(report)
        return replace(found, is_void=self.which == _TRIAL)

    def passes(self, run: RunPass, ordinary: CheckResult) -> Iterator[Pass]:
        first = run(self)
        if not isinstance(seen := first.findings, Watched) or not seen.kernels:
            yield first
            return
        search = Search(ordinary, lambda plan, cases: run(Kernels(_TRIAL, plan), cases))
        spared = yield from _explained(first, self.plan, search, run)
        # Only now is it known which prototypes to look up.
        plan = Plan(INFINITY, prototypes=tuple(seen.prototypes.items()), spared=spared)
        second = run(Kernels("canaries", replace(plan, canaries=True)))
        # An exception or a coroutine may carry a canary off, so a failure counts only without those.
        if newly_failed(ordinary, second):
            yield from [second] * bool(second.findings.faults)
            second = run(Kernels("infinity", plan))
        yield from _explained(second, plan, search, run)


def _explained(
    done: Pass, plan: Plan, search: Search, run: RunPass
) -> Generator[Pass, None, tuple[int, ...]]:
    """Yield a pass for each kernel that fails by junk, and one that spares those. Return their keys."""
    while newly_failed(search.ordinary, done) and len(plan.spared) < _MOST_SEARCHES:
        if not (found := search.culprit(plan, done)):
            break
        least, fault = found
        plan = replace(plan, spared=(*plan.spared, *least.kernels))
        shown = run(Kernels(f"junk{len(plan.spared)}", least))
        fault = replace(fault, cases=frozenset(newly_failed(search.ordinary, shown)))
        faults = (fault, *shown.findings.faults)
        # Its note would lack the kernels that come after the failure.
        yield replace(shown, findings=replace(shown.findings, faults=faults, notes=()))
        done = run(Kernels(f"rest{len(plan.spared)}", plan))
    yield replace(done, completed=not newly_failed(search.ordinary, done))
    return plan.spared
