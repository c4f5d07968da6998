"""EasyBuild's five-line test report, which `eb --merge-pr` reads. It is written only when asked for."""

import re

from lab.reports import coverage, facts
from lab.reports.cells import pairs
from lab.reports.comment import never_success
from lab.reports.markup import prose
from lab.reports.masking import Masker
from lab.reports.overview import overview
from lab.results.folder import Run
from lab.results.model import CheckResult, Results
from lab.system.text import shorten


def render(run: Run) -> str:
    results = Masker(run).results(run.results)
    return compose(results, results.host.user, None)


def compose(results: Results, user: str, url: str | None, *, doubt: str = "") -> str:
    """Return the report for masked `results`. `url` is the full report's. A `doubt` makes it inconclusive."""
    records = [pair.record for pair in pairs(results) if pair.counted]
    counts = facts.tally([record for record in records if isinstance(record, CheckResult)] or records)
    ran = facts.expected_to_pass(counts)

    doubts = [*facts.caveats(results), *filter(None, [doubt])]
    # `eb` trusts the exact header, so a run that does not settle the matter must not carry it.
    settled = results.result == "failed" or (results.result == "passed" and not facts.partial(results))
    header = "Test report" if settled and not doubt else "Inconclusive test report"
    # `eb` too reports an easyconfig with no tests as a success.
    succeeded = results.result == "passed" and (overview(results) or not facts.only_built(results))
    word = "SUCCESS" if succeeded else facts.result(results).word
    if succeeded and facts.unknown_dependencies(results):
        header, word = "Inconclusive test report", "UNRESOLVED"

    heads = [f"commit {pull.head[:12]}" for pull in results.pulls]
    tested = ", ".join([results.scenario.name, *heads])
    took = f"(total: {facts.duration(results.seconds)})"
    if easyconfigs := overview(results):
        total = f"{easyconfigs.counts} {took} ({easyconfigs.remark})"
    elif results.is_over_budget:  # A check that was cut short is no build that failed.
        total = f"{'; '.join(facts.totals(results))} {took}"
    else:
        total = f"Build succeeded for {counts['passed']} out of {ran} {took}"
    stand_ins = "; ".join(facts.substitutions(results))
    untested = "BUILT: nothing was tested." if facts.only_built(results) else ""
    untold = ["This gives no verdict on the software."] * (results.result in ("error", "interrupted"))
    covered = [*coverage.doubts(results), *coverage.evidence(results)][:1]
    remarks = [untested, *untold, *doubts, *covered, stand_ins and f"Substitutions: {stand_ins}."]
    emulated = [name for name, target in results.targets.items() if target.emulated and not target.skipped]
    machine = facts.machine(results) + (f"; emulated by QEMU: {', '.join(emulated)}" if emulated else "")
    name = re.sub(r"[^\w.\[\]-]", "", user) or "unknown"
    lines = [
        f"{header} by @{name}",
        f"**{word}**",
        prose(shorten(" ".join([f"{total} ({tested})", *filter(None, remarks)]), 2000)),
        prose(shorten(machine, 2000)),
        f"See {url} for a full test report." if url else "No full test report was uploaded.",
    ]
    return never_success("\n".join(lines), results) + "\n"
