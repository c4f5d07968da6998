"""The first lines of every report: the verdict, and the findings that weigh most."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from lab.reports import coverage, executed, facts, work
from lab.reports.cells import pairs
from lab.reports.findings import CauseGroup, findings
from lab.results.conclusion import Standing, missing_evidence, was_tested
from lab.results.model import CheckResult, Results
from lab.results.patterns import series
from lab.system.text import plural, shorten

_MOST = 3
_LONGEST_CAUSE = 200


@dataclass(frozen=True)
class Lead:
    """What a reader of the first screen must know."""

    ending: str
    """What follows the result's word, such as ", but:"."""
    findings: tuple[str, ...]

    def says(self, text: str) -> bool:
        return bool(text) and any(text in finding for finding in self.findings)

    def tells_all_of(self, group: CauseGroup) -> bool:
        is_short = sum(len(one.subjects) for one in group.statements) == 1 and not group.difference
        return is_short and _sentence(group) in self.findings and self.says(group.example.reason)


def lead(results: Results) -> Lead:
    groups = findings(results, briefly=True)

    def told(*sections: Standing) -> list[str]:
        return [_sentence(group) for group in groups if group.section in sections]

    failures, errors = told("broke", "failed"), [*map(_first_line, results.problems), *told("lab")]
    doubts, old = [*_doubts(results), *told("flaky")], told("before")
    # Where only old failures fail the run, one of them is what the reader asks about.
    first = failures or old[: results.result == "failed"]
    weighed = [*first, *errors, *doubts, *told("fixed"), *old]
    chosen = tuple(islice(dict.fromkeys([*weighed, *_evidence(results)]), _MOST))
    if more := sum(len(one.subjects) for group in _unshown(groups) for one in group.statements):
        chosen = (*chosen[:-1], f"{chosen[-1]} (and {plural(more, 'more failure')} below)")
    if results.result == "passed":
        return Lead(", but:" if doubts else "", chosen)
    if results.result != "failed":
        return Lead(": this gives no verdict on the software", chosen)
    if told("broke"):
        return Lead(": the change breaks something", chosen)
    return Lead(", as it does without the change" if old and not failures else "", chosen)


def _unshown(groups: list[CauseGroup]) -> list[CauseGroup]:
    return [group for group in groups if group.section in ("broke", "failed")][_MOST:]


def _first_line(text: str) -> str:
    first, *rest = (line.strip() for line in text.strip().split("\n"))
    return shorten(f"{first} {rest[0]}" if rest and first.endswith(":") else first, 2 * _LONGEST_CAUSE)


def _sentence(group: CauseGroup) -> str:
    statement = group.statements[0]
    names = series((f"`{shorten(name, 80)}`" for name in statement.subjects), most=2)
    cause = shorten(_first_line(group.example.reason), _LONGEST_CAUSE * (1 + (group.section == "lab")))
    # The loader and the linker say of such a file only that there is none.
    facts = (*group.example.item.facts, *group.example.record.facts) if group.section != "lab" else ()
    if foreign := next((fact.text for fact in facts if fact.kind == "foreign-program"), None):
        cause = f"{foreign}: {cause}"
    if group.section == "fixed" or not cause:
        return f"{names} {statement.claim}."
    if not group.others:
        return f"{names} {statement.claim}: {cause}"
    example = f"`{shorten(group.example.subject, 80)}`"
    if statement.subjects[1:] and group.example.subject in statement.subjects:
        return f"{example} and {len(statement.subjects) - 1:,} more {statement.claim}, the first by: {cause}"
    return f"{names} {statement.claim}: {example}: {cause}"


def _doubts(results: Results) -> Iterator[str]:
    """Yield what keeps a pass from meaning what the reader would take it to."""
    yield from facts.out_of_budget(results)
    if results.result == "error" and not results.is_over_budget:
        yield from islice(missing_evidence(results), _MOST)
    if facts.only_built(results):
        yield "Nothing was tested: it was only built."
    yield from facts.narrowings(results)
    yield from coverage.doubts(results)
    yield from work.more(results)
    yield from work.unscaled(results)
    if executed.left_sve_idle(results):
        yield "The project has SVE code, but no SVE ran."


def _evidence(results: Results) -> Iterator[str]:
    """Yield what a pass rests on."""
    if results.result != "passed" or not was_tested(results):
        return
    yield from work.less(results)[:1]
    yield from coverage.evidence(results)
    records = (pair.record for pair in pairs(results) if pair.counted)
    passed = [one for one in records if isinstance(one, CheckResult) and one.outcome == "passed"]
    tests = [(one.name, case.name) for one in passed for case in one.cases if case.outcome == "passed"]
    targets = dict.fromkeys(check.target for check in passed)
    if targets:
        whole = {one.name for one in passed if not one.cases}
        counts = [plural(len(some), noun) for some, noun in ((set(tests), "test"), (whole, "check")) if some]
        where = series(targets) if len(targets) <= _MOST else plural(len(targets), "CPU")
        cells = Counter([*tests, *((one.name, "") for one in passed if not one.cases)])
        some = "some or all of " * (min(cells.values(), default=0) < len(targets))
        yield f"{series(counts)} passed on {some}{where}."
