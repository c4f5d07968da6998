"""The time limits that a check's patched side gets from how long base took."""

from collections.abc import Mapping
from dataclasses import dataclass

from lab.plan.model import CheckPlan
from lab.results.model import CheckResult

_TIMES = 5
_GRACE, _EMULATED_GRACE = 30.0, 60.0


@dataclass(frozen=True)
class TimeLimits:
    """Base's seconds, and how much longer the other side may take."""

    cases: Mapping[str, float]
    longest_wait: float
    grace: float
    slowdown: float = 1.0
    """That of an instrument."""

    @classmethod
    def of(cls, plan: CheckPlan, base: CheckResult | None) -> "TimeLimits | None":
        check = plan.check
        # The author of a command with no cases knows best, if they have given it a limit.
        has_own = not check.kind.has_cases and "timeout" in check.model_fields_set and check.grace is None
        if base is None or not base.longest_wait or not check.kind.runs_tests or has_own:
            return None
        ran = (case for case in base.cases if case.outcome != "skipped")
        cases = {case.name: base.longest_wait if case.seconds is None else case.seconds for case in ran}
        return cls(
            cases, base.longest_wait, check.grace or (_EMULATED_GRACE if plan.cpu.emulated else _GRACE)
        )

    def limit(self, case: str | None) -> float | None:
        """Return the seconds that `case` may take, unless it is new. None means the wait between cases."""
        if case is None:
            # What the change adds there, such as a test to compile, can't be told from what base has.
            return self.slowdown * _TIMES * (self.longest_wait + self.grace)
        return self.slowdown * (_TIMES * self.cases[case] + self.grace) if case in self.cases else None
