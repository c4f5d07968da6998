"""The full report in Markdown, with a counterpart for each section of EasyBuild's."""

from collections.abc import Iterator
from itertools import groupby, islice

from lab.reports import commands, coverage, facts, sections, unfinished, work
from lab.reports.cells import cell_of, pairs
from lab.reports.findings import TITLES, figures, findings
from lab.reports.grid import grid, mark
from lab.reports.markup import block, bullets, code, folded, prose, table
from lab.reports.masking import Masker, secret_name
from lab.results.folder import Run
from lab.results.model import Results
from lab.system.text import plural, shorten

_WITH_EVIDENCE = 100
_MOST_MEASURED = 2000


def render(run: Run) -> str:
    mask = Masker(run)
    return compose(mask.results(run.results), mask(commands.nearby(run.reference)))


def compose(results: Results, reference: str) -> str:
    """Return the report for the masked `results`. `reference` is the RUN of `lab repro`."""
    blocks = [f"# Test report for {code(results.scenario.name)}", prose(results.scenario.description)]
    for title, parts in _sections(results, reference):
        if body := "\n\n".join(filter(None, parts)):
            blocks += [f"## {title}", body]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _sections(results: Results, reference: str) -> Iterator[tuple[str, list[str]]]:
    yield "Test result", [sections.headline(results), sections.pulls(results)]
    yield "The lab's own problems", [bullets(map(prose, results.problems))]
    yield unfinished.TITLE, [bullets(map(prose, unfinished.lines(results)))]
    yield unfinished.LEFT_OUT, [bullets(map(prose, unfinished.left_out(results, most=_MOST_MEASURED)))]
    yield "Notes", [bullets(map(prose, facts.notes(results)))]
    whole = grid(results)
    yield "Overview of checks", [sections.grid_table(whole, whole.rows) if whole.rows else ""]
    for section, group in groupby(findings(results), lambda finding: finding.section):
        found = list(group)
        parts = []
        for number, finding in enumerate(found[:_WITH_EVIDENCE], 1):
            parts += [f"**{number}.** {sections.claim(finding, most=20)}"]
            parts += [sections.evidence(finding, results, reference, most_lines=200)]
            parts += [f"Log: {code(log)}" if (log := finding.example.record.log) else ""]
        yield TITLES[section], [*parts, bullets(map(sections.claim, found[_WITH_EVIDENCE:]))]
    fates = islice(coverage.listing(results), _MOST_MEASURED)
    yield "Changed lines", [sections.coverage_table(results), bullets(map(prose, fates))]
    yield work.TITLE, [bullets(map(prose, work.lines(results)))]
    yield "Overview of builds", [_builds(results), bullets(map(prose, facts.size_changes(results)))]
    warnings = facts.new_warnings(results)
    yield "New compiler warnings", [block("\n".join(warnings)) if warnings else ""]
    yield "Measurements", list(_measurements(results))
    yield "Time info", _labelled(facts.times(results))
    settings = [("lab version", results.lab_version), ("Seed", str(results.seed))]
    settings += [("Fails on", results.fail_on), ("Scenario digest", results.scenario.digest)]
    settings += facts.instruments(results)
    command = commands.original(results)
    yield "Lab info", [*_labelled(settings), block(command, "sh") if command else ""]
    yield "System info", [*_labelled(facts.provenance(results) + facts.cpus(results)), _targets(results)]
    yield "Packages", list(_packages(results)) or ["None were recorded."]
    variables = [
        f"{name} is unset" if value is None else f"{name} = {value}"
        for name, value in sorted(results.environment.items())
        if not secret_name(name)
    ]
    shown = block("\n".join(variables)) if variables else "The scenario sets no variables."
    yield "Environment", [shown, "Nothing of the user's environment reaches a build or a check."]


def _labelled(rows: list[tuple[str, str]]) -> list[str]:
    return ["\n".join(sections.labelled([row for row in rows if row[1]]))]


def _builds(results: Results) -> str:
    rows = [
        [
            code(build.name),
            prose(str(cell_of(build))),
            build.side or "",
            prose(mark(build).word),
            "cached" if build.cached else facts.duration(build.seconds),
            "" if build.size is None else f"{build.size:,}",
        ]
        for build in results.builds
    ]
    return table(["build", "for", "side", "result", "time", "bytes"], rows) if rows else ""


def _measurements(results: Results) -> Iterator[str]:
    rows = []
    for check in (pair.record for pair in pairs(results)):
        measured = [(check.name, check.metrics or {})]
        measured += [(f"{check.name}: {case.name}", case.metrics) for case in check.cases if case.metrics]
        for name, metrics in measured:
            if text := ", ".join(f"{key} {value}" for key, value in figures(metrics).items()):
                rows.append([code(name), prose(str(cell_of(check))), prose(shorten(text, 400))])
    if rows:
        shown = table(["check", "cell", "figures"], rows[:_MOST_MEASURED])
        yield folded(plural(len(rows), "row"), shown)
    if len(rows) > _MOST_MEASURED:
        yield f"These are the first {_MOST_MEASURED:,}. `results.json` has them all."


def _targets(results: Results) -> str:
    rows = [
        [code(name), prose(target.runtime or ""), prose(target.host or ""), prose(facts.probed(target))]
        for name, target in results.targets.items()
    ]
    return table(["target", "runtime", "host", "what the probe saw"], rows) if rows else ""


def _packages(results: Results) -> Iterator[str]:
    for image in results.images:
        if image.packages:
            listing = "\n".join(f"{name} {version}" for name, version in sorted(image.packages.items()))
            yield f"{code(image.name)} for {prose(image.arch)}:"
            yield folded(plural(len(image.packages), "package"), block(listing))
