"""Where a plan is made and executed: a `Session` on this machine, or a `Fleet` of others."""

from typing import Protocol

from lab.plan import Plan
from lab.recipe import Recipe
from lab.results.recorder import Recorder
from lab.targets.model import Observed


class Site(Protocol):
    """Plans a spec for its machines, and executes the plan."""

    def machines(self) -> list[Observed]: ...

    def plan(self, recipe: Recipe) -> Plan: ...

    def execute(self, plan: Plan, recorder: Recorder, /) -> None: ...
