"""EasyBuild's overview of a run: how many of its easyconfigs succeeded."""

from collections import defaultdict
from dataclasses import dataclass

from lab.reports.cells import pairs
from lab.results.model import CheckResult, Results
from lab.system.text import plural


@dataclass(frozen=True)
class Overview:
    """Counts of easyconfigs. One succeeds if it is built and passes its sanity check on every target."""

    total: int
    succeeded: int
    untested: int
    """Those that failed nowhere, but that the lab could not test everywhere."""

    @property
    def counts(self) -> str:
        return f"Build succeeded for {self.succeeded} out of {self.total}"

    @property
    def remark(self) -> str:
        untested = f", {self.untested} not tested on every target" if self.untested else ""
        return f"{plural(self.total, 'easyconfig')} in total{untested}"


def overview(results: Results) -> Overview | None:
    """Return the overview, or None if the run tested no easyconfig."""
    recipe = results.scenario.recipe
    easyconfigs = recipe.checks if recipe and recipe.kind == "easybuild" else ()
    outcomes: dict[str, set[str]] = defaultdict(set)
    for pair in pairs(results):
        if (check := pair.record).name in easyconfigs and isinstance(check, CheckResult) and pair.counted:
            outcomes[check.name].add(check.outcome)
    if not outcomes or results.result == "interrupted":
        return None
    ran = [one - {"skipped"} for one in outcomes.values()]
    succeeded, failed = ran.count({"passed"}), sum(bool(one - {"passed", "error"}) for one in ran)
    return Overview(len(ran), succeeded, len(ran) - succeeded - failed)


def lines(results: Results) -> list[str]:
    """Return the overview as a line, or no line."""
    return [f"{found.counts} ({found.remark})"] if (found := overview(results)) else []
