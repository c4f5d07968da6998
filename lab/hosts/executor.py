"""Where a plan is made and executed: a `Session` on this machine, or a `RemoteExecutor` for hosts."""

from typing import Protocol

from lab.plan.model import Plan
from lab.results.recorder import Recorder
from lab.spec.model import RunSpec
from lab.targets.model import Observed


class Executor(Protocol):
    """Plans a spec for its machines, and executes the plan."""

    def machines(self) -> list[Observed]: ...

    def plan(self, spec: RunSpec) -> Plan: ...

    def execute(self, plan: Plan, recorder: Recorder, /, *, until_need: bool = False) -> None:
        """With `until_need`, it may leave checks out once it is certain that a package will be installed."""
