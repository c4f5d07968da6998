"""Where a plan is made and carried out: on this machine, or on a `Fleet` of others."""

from typing import Protocol

from lab.execute.run import execute
from lab.execute.workshop import Workshop
from lab.plan import Plan
from lab.recipe import Recipe
from lab.results.recorder import Recorder
from lab.targets.model import Observed


class Site(Protocol):
    """Makes a plan and executes it, here or on other hosts."""

    shop: Workshop

    def machines(self) -> list[Observed]: ...

    def plan(self, recipe: Recipe) -> Plan: ...

    def execute(self, plan: Plan, recorder: Recorder) -> None: ...


class ThisMachine:
    """Executes a plan on this machine."""

    def __init__(self, shop: Workshop) -> None:
        self.shop = shop

    def machines(self) -> list[Observed]:
        return [self.shop.runtimes.main.machine()]

    def plan(self, recipe: Recipe) -> Plan:
        return self.shop.plan(recipe)

    def execute(self, plan: Plan, recorder: Recorder) -> None:
        execute(plan, self.shop, recorder)
