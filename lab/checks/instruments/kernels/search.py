"""Find the kernel and the register whose junk makes a check fail, by running it with less and less."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lab.checks.instruments.kernels.plan import P0, V0, Plan, register_name
from lab.checks.instruments.kernels.record import Watched
from lab.results.faults import Fault, Site
from lab.results.instrumented import Pass, newly_failed
from lab.results.model import CheckResult

_CONFIRMATIONS = 2


@dataclass(frozen=True)
class Search:
    """Explains a failure under junk that the `ordinary` run does not have."""

    ordinary: CheckResult
    run: Callable[[Plan, frozenset[str]], Pass]
    """Runs the given cases, or all."""

    def culprit(self, plan: Plan, failed: Pass) -> tuple[Plan, Fault] | None:
        """Return the least junk that makes it fail. None if it also fails without, or only now and then."""
        first = newly_failed(self.ordinary, failed)[0]
        cases = frozenset(filter(None, [first]))
        # A case may need those before it.
        if not (cases and first in newly_failed(self.ordinary, alone := self.run(plan, cases))):
            cases, alone = frozenset(), failed
        if not isinstance(seen := alone.findings, Watched):
            return None

        def fails(less: Plan) -> bool:
            return first in newly_failed(self.ordinary, self.run(less, cases))

        without = replace(plan, registers=())
        if not seen.kernels or fails(without):
            return None
        keys = _least(tuple(sorted(seen.kernels)), lambda some: fails(replace(plan, kernels=some)))
        registers = _least(plan.registers, lambda some: fails(replace(plan, kernels=keys, registers=some)))
        plan = replace(plan, kernels=keys, registers=registers)
        if len(keys) > 1 or not all(fails(plan) and not fails(without) for _ in range(_CONFIRMATIONS)):
            return None
        kernel, kind = seen.kernels[keys[0]], f"reads {_read(plan)}"
        cause = f"{kernel} {kind}"
        report = f"kernels: {cause}\nThe check passes as it is, and fails when that holds junk at the call."
        if len(registers) == 1 and V0 <= registers[0] < P0:
            report += f" In SVE code, it is z{registers[0] - V0}."
        return plan, Fault(cause, cause, report, cause, Site(kind, (kernel,)))


def _least(items: tuple[int, ...], fails: Callable[[tuple[int, ...]], bool]) -> tuple[int, ...]:
    """Halve `items` for as long as one half is enough to fail."""
    while middle := len(items) // 2:
        if not (half := next(filter(fails, (items[:middle], items[middle:])), None)):
            break
        items = half
    return items


def _read(plan: Plan) -> str:
    first, last = plan.registers[0], plan.registers[-1]
    if first != last:
        return f"registers between {register_name(first)} and {register_name(last)} before it sets them"
    name, prototype = register_name(first), dict(plan.prototypes).get(plan.kernels[0])
    if size := prototype and prototype.size_in(first):
        return f"all of {name}, though its argument fills only {8 * size} bits"
    part = "the upper part of " * (V0 + 8 <= first < V0 + 16)
    return f"{part}{name} before it sets {'them' if name.endswith('s') else 'it'}"
