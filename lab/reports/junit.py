"""JUnit XML: a suite for each build or check in each cell, and a test case for each of its cases.

Only the side under test is written, so that a CI system doesn't count base's failures against a fix.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from lab.reports import commands, facts, unfinished
from lab.reports.cells import cell_of, pairs
from lab.reports.findings import Occurrence
from lab.reports.masking import Masker
from lab.results.conclusion import is_failing, standing
from lab.results.folder import Run
from lab.results.model import AnyRecord, Case, CheckResult, Results


def pieces(run: Run) -> Iterator[str]:
    mask = Masker(run)
    results = mask.results(run.results)
    reference = mask(commands.nearby(run.reference))
    counts: Counter[str] = Counter()
    written: list[str] = []
    for name, seconds, properties, tests in _suites(results, reference):
        # Each test becomes text at once: a tree of 200,000 would take far more memory.
        tags: Counter[str] = Counter()
        listing = Element("properties")
        listing.extend([Element("property", name=key, value=value) for key, value in properties.items()])
        lines = [f"  {tostring(listing, encoding='unicode')}\n"] if properties else []
        for test in tests:
            tags.update(["test", *(child.tag for child in test)])
            lines.append(f"  {tostring(test, encoding='unicode')}\n")
        totals = {"tests": tags["test"], "failures": tags["failure"], "errors": tags["error"]}
        counts.update(totals)
        attributes = {"name": name, "time": f"{seconds:.3f}", **totals, "skipped": tags["skipped"]}
        written += [_opening("testsuite", attributes), *lines, "</testsuite>\n"]
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield _opening("testsuites", {"name": results.scenario.name, "time": f"{results.seconds:.3f}", **counts})
    yield from written
    yield "</testsuites>\n"


def _opening(tag: str, attributes: dict[str, object]) -> str:
    return f"<{tag} {' '.join(f'{name}={quoteattr(str(value))}' for name, value in attributes.items())}>\n"


def _suites(
    results: Results, reference: str
) -> Iterator[tuple[str, float, dict[str, str], Iterable[Element]]]:
    """Yield each suite's name, seconds, properties and test cases."""
    errors = list(results.problems)
    for pair in pairs(results):
        record = pair.record
        for hidden in (pair.base, None if pair.counted else record):
            if hidden and hidden.outcome == "error":
                seen = Occurrence(hidden)
                errors.append(f"{seen.subject} on {seen.where}: {seen.reason}")
        if pair.counted:
            name = f"{results.scenario.name}.{Occurrence(record).subject} [{cell_of(record)}]"
            tests = (_test(seen, name, reference, results) for seen in _test_items(record))
            yield name, record.seconds, _properties(record, results), tests

    for one in (one for one in results.unfinished if one.check.side != "base"):
        name = f"{results.scenario.name}.{unfinished.label(one)}, unconfirmed"
        done = (
            _test_items(one.check) if one.ended else (Occurrence(one.check, case) for case in one.check.cases)
        )
        yield name, one.check.seconds, {}, [_test(seen, name, reference, results) for seen in done]
        errors += [f"{unfinished.label(one)}: {case} was running" for case in one.running]
    if facts.only_built(results):
        name = f"{results.scenario.name}.lab"
        test = Element("testcase", classname=name, name="the software was tested")
        SubElement(test, "skipped", message="BUILT: nothing was tested")
        yield name, 0, {}, [test]

    # Without this, a run that stopped early would be a file of passes.
    if results.result in ("error", "interrupted"):
        errors += ["This run gives no verdict on the software.", *facts.caveats(results)]
    if errors:
        name = f"{results.scenario.name}.lab"
        test = Element("testcase", classname=name, name="the lab did its job")
        SubElement(test, "error", type="lab error", message=errors[0]).text = "\n".join(errors)
        yield name, 0, {}, [test]


def _test_items(record: AnyRecord) -> Iterator[Occurrence]:
    cases = record.cases
    yield from (Occurrence(record, case) for case in cases)
    tag = _tag(record)
    only_record = tag in ("failure", "error") and all(_tag(case) != tag for case in cases)
    if not cases or only_record or (standing(record) == "broke" and "broke" not in map(standing, cases)):
        yield Occurrence(record)


def _tag(item: AnyRecord | Case) -> str | None:
    if item.outcome == "error":
        return "error"
    if is_failing(item) and item.outcome != "blocked":
        return "failure"
    return "skipped" if item.outcome in ("skipped", "blocked", "xfailed") else None


def _test(seen: Occurrence, suite: str, reference: str, results: Results) -> Element:
    item = seen.item
    test = Element("testcase", classname=suite, name=item.name, time=f"{item.seconds or 0:.3f}")
    tag = _tag(item)
    if tag == "skipped":
        SubElement(test, tag, message=f"{item.outcome}: {seen.reason}" if seen.reason else item.outcome)
    elif tag:
        kind = "lab error" if tag == "error" else item.verdict or item.outcome
        command = commands.repro(reference, seen, results)
        detail = [item.difference, seen.worst, seen.hint, seen.excerpt, seen.backtrace, command]
        element = SubElement(test, tag, type=kind, message=seen.reason or kind)
        element.text = "\n\n".join(filter(None, detail))
    return test


def _properties(record: AnyRecord, results: Results) -> dict[str, str]:
    found = {"side": record.side, "verdict": record.verdict, "log": record.log}
    if isinstance(record, CheckResult) and (target := results.targets.get(record.target)):
        found |= {"target": record.target, "emulated": str(target.emulated).lower()}
    return {name: value for name, value in found.items() if value}
