"""The report for a terminal or a CI log."""

from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from lab.reports import commands, coverage, facts, overview, unfinished, work
from lab.reports.findings import TITLES, TONES, CauseGroup, findings
from lab.reports.grid import Grid, Tone, cell_mark, grid
from lab.reports.lead import Lead, lead
from lab.results.folder import Run
from lab.system.text import printable

Style = Tone | Literal["plain", "strong"]
Line = list[tuple[str, Style]]

_MOST = 20


def render(run: Run) -> str:
    return "".join("".join(text for text, _ in line).rstrip() + "\n" for line in lines(run, width=160))


def lines(run: Run, width: int) -> Iterator[Line]:
    """Yield the report's lines. The result is at both ends, since a terminal leaves the last in sight."""
    for line in _lines(run, width):
        yield [(printable(text), style) for text, style in line]


def _lines(run: Run, width: int) -> Iterator[Line]:
    results = run.results
    groups, result = findings(results), facts.result(results)
    first = lead(results)
    title = f"Test report for {results.scenario.name}: "
    yield [(title, "strong"), (result.word, result.tone), (first.ending, "strong")]
    for sentence in first.findings:
        yield [(f"- {sentence}", "plain")]
    if results.change:
        yield []
    for pull in results.pulls:
        yield [(f"{pull.url}: head {pull.head[:12]}, base {pull.base[:12]}", "plain")]
    for change in results.change.summary if results.change else ():
        yield [(f"Change: {change}", "plain")]
    yield from _grid(grid(results), width)

    for section, group in groupby(groups, lambda finding: finding.section):
        found = list(group)
        yield []
        yield [(TITLES[section], TONES[section])]
        for finding in found[:_MOST]:
            yield from _finding(finding, run, first)
        if len(found) > _MOST:
            yield [(f"  and {len(found) - _MOST:,} more: see `lab report --format html`", "quiet")]

    so_far = unfinished.lines(results)
    yield from _list(unfinished.TITLE, "warn", so_far, most=5 * _MOST)
    yield from _list(unfinished.LEFT_OUT, "warn", unfinished.left_out(results))
    yield from _list(
        "The lab's own problems", "lab", [one for one in results.problems if not first.says(one)]
    )
    yield from _table(coverage.table(results))
    yield from _list(work.TITLE, "strong", [line for line in work.lines(results) if not first.says(line)])
    yield from _list("Timings", "strong", facts.timings(results))
    yield from _list("Change in size", "strong", facts.size_changes(results))
    yield from _list("New compiler warnings", "warn", facts.new_warnings(results))
    yield from _list("Substitutions", "strong", facts.substitutions(results), most=len(results.substitutions))
    yield from _list("Notes", "strong", facts.notes(results))

    yield []
    for heading, text in facts.cpus(results) + facts.instruments(results):
        yield [(f"{heading}: ", "quiet"), (text, "plain")]
    yield [("Results and logs: ", "quiet"), (commands.nearby(run.folder), "plain")]
    for line in overview.lines(results):
        yield [(line, "strong")]
    for caveat in facts.caveats(results):
        if not first.says(caveat):
            yield [(caveat, "plain")]
    totals = f": {'; '.join(facts.totals(results))}; {facts.duration(results.seconds)}"
    yield [(result.word, result.tone), (totals, "strong")]


def _table(rows: list[list[str]]) -> Iterator[Line]:
    rows = [[text.replace("`", "") for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from [[]] * bool(rows)
    for row in rows:
        counts = (text.rjust(width + 2) for text, width in zip(row[1:], widths[1:], strict=True))
        yield [(row[0].ljust(widths[0]) + "".join(counts), "strong" if row is rows[0] else "plain")]


def _grid(table: Grid, width: int) -> Iterator[Line]:
    """Yield the grid's lines. Targets that don't fit `width` continue in another block below."""
    if not table.rows:
        return
    first = max(len(row.label) for row in table.rows) + 2
    blocks: list[dict[str, int]] = [{}]
    for target in table.targets:
        words = [*target.split("/", 1), *(cell_mark(row.cells.get(target)).word for row in table.rows)]
        needs = max(map(len, words)) + 2
        if blocks[-1] and first + sum(blocks[-1].values()) + needs > width:
            blocks.append({})
        blocks[-1][target] = needs
    for block in blocks:
        yield []
        for part in (0, 2):
            heading = "".join(target.partition("/")[part].ljust(size) for target, size in block.items())
            if heading.strip():
                yield [(" " * first + heading.rstrip(), "strong")]
        for row in table.rows:
            marks = [(cell_mark(row.cells.get(target)), size) for target, size in block.items()]
            cells: Line = [(one.word.ljust(size), one.tone) for one, size in marks]
            yield [(row.label.ljust(first), "plain"), *cells]


def _finding(finding: CauseGroup, run: Run, first: Lead) -> Iterator[Line]:
    seen = finding.example
    yield []
    for statement in finding.statements[:5]:
        yield [(f"  {statement.subject}", "strong"), (f" {statement.claim}", "plain")]
    if more := sum(len(statement.subjects) for statement in finding.statements[5:]):
        yield [(f"  and {more:,} more with the same cause", "quiet")]
    cause = "\n".join(finding.causes)
    if finding.section == "lab" and first.says(cause.partition("\n")[0]):
        cause = cause.partition("\n")[2]
    yield from _field("was" if finding.section == "fixed" else "cause", cause)
    yield from _field("before", finding.before.reason if finding.before else "")
    yield from _field("change", finding.difference)
    yield from _field("was" if finding.section == "fixed" else "worst", seen.worst)
    if finding.section == "fixed":
        return
    yield from _field("tries", seen.tries if finding.section == "flaky" else "")
    yield from _field("hint", seen.hint)
    for quoted in (seen.excerpt, seen.backtrace):
        for text in quoted.splitlines():
            yield [("    | ", "quiet"), (text, "plain")]
    if seen.record.log:
        line = f":{seen.record.excerpt_line}" if seen.record.excerpt_line and not seen.case else ""
        yield from _field("log", commands.nearby(run.folder / seen.record.log) + line)
    yield from _field("repeat", commands.repro(commands.nearby(run.reference), seen, run.results))


def _field(name: str, text: str) -> Iterator[Line]:
    for number, line in enumerate(text.splitlines()):
        yield [(f"    {'' if number else name + ':':8}", "quiet"), (line, "plain")]


def _list(title: str, style: Style, items: list[str], most: int = _MOST) -> Iterator[Line]:
    if items:
        yield []
        yield [(title, style)]
    for item in items[:most]:
        for line in item.splitlines():
            yield [(f"  {line}", "plain")]
    if len(items) > most:
        yield [(f"  and {len(items) - most:,} more: see `lab report --format markdown`", "quiet")]
