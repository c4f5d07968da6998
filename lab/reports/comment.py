"""The comment for a pull request: short, and never over the forge's limit."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from lab.reports import commands, facts, sections, unfinished, work
from lab.reports.findings import TITLES, findings
from lab.reports.grid import Row, cell_mark, grid
from lab.reports.lead import lead
from lab.reports.markup import code, folded, prose
from lab.reports.masking import Masker
from lab.results.folder import Run
from lab.results.model import Results
from lab.system.text import shorten

# GitHub takes 65,536 characters. Counting bytes, with some to spare, is safe however it counts.
LIMIT = 60_000

_UNFOLDED = 10
_SMALL_GRID = 12
_GRID_CELLS = 600
# What is kept longest when the comment is too long comes first.
_IMPORTANCE = (
    "result",
    "commits",
    "CPUs",
    "command",
    "lab problems",
    "findings",
    "notes",
    "changed lines",
    "details of the set-up",
    "excerpts",
    "grid",
    "earlier failures",
    "size changes",
    "new warnings",
    "further findings",
    "further excerpts",
    "rows of the grid with no failure",
    "excerpts of earlier failures",
)


@dataclass(frozen=True)
class _Part:
    """A piece of the comment. If the comment is too long, parts are dropped by `kind`."""

    kind: str
    text: str
    heading: str = ""
    """Neighbours with one heading make a section."""
    fold: bool = False


def render(run: Run) -> str:
    mask = Masker(run)
    return compose(mask.results(run.results), mask(commands.nearby(run.reference)))


def compose(results: Results, reference: str, *, preface: Sequence[str] = (), footer: str = "") -> str:
    """Return the comment for the masked `results`, with Markdown around it. `reference` names the run."""
    parts = list(_parts(results, reference, preface))
    order = sorted(range(len(parts)), key=lambda index: _IMPORTANCE.index(parts[index].kind))

    def keeping(count: int) -> str:
        body = _assemble([parts[index] for index in sorted(order[:count])])
        dropped = Counter(parts[index].kind for index in order[count:])
        names = ", ".join(kind if number == 1 else f"{kind} ({number:,})" for kind, number in dropped.items())
        notice = f"*Left out to fit a comment: {names}. The full report has them.*" if dropped else ""
        return never_success("\n\n".join(filter(None, [body, notice, footer])), results) + "\n"

    if len((whole := keeping(len(parts))).encode()) <= LIMIT:
        return whole
    too_many = bisect_right(range(len(parts)), LIMIT, lo=2, key=lambda count: len(keeping(count).encode()))
    return keeping(too_many - 1)


def never_success(text: str, results: Results) -> str:
    """Respell SUCCESS unless the run passed: `eb --merge-pr` takes even `EXIT_SUCCESS` for a pass."""
    return text if results.result == "passed" else text.replace("SUCCESS", "Success")


def _assemble(parts: list[_Part]) -> str:
    blocks = []
    for (heading, fold), group in groupby(parts, lambda part: (part.heading, part.fold)):
        texts = [part.text for part in group]
        body = ("\n" if all(text.startswith("- ") for text in texts) else "\n\n").join(texts)
        blocks.append(folded(heading, body) if fold else f"**{heading}**\n\n{body}" if heading else body)
    return "\n\n".join(blocks)


def _parts(results: Results, reference: str, preface: Sequence[str]) -> Iterator[_Part]:
    # Not EasyBuild's "Test report by @": `eb --merge-pr` would take an emulated pass for a real one.
    title = f"### Test report for {code(shorten(results.scenario.name, 100))}"
    opening = [title, sections.headline(results), *sections.subject(results), *preface]
    yield _Part("result", "\n\n".join(opening))

    found = findings(results)
    first = lead(results)
    for section, group in groupby(found, lambda finding: finding.section):
        lines = [f"- {sections.claim(one)}" for one in group if not first.tells_all_of(one)]
        if section == "before":
            heading = f"{TITLES[section]} ({len(lines):,})"
            yield from (_Part("earlier failures", line, heading, fold=True) for line in lines)
        else:
            yield from (_Part("findings", line, TITLES[section]) for line in lines[:_UNFOLDED])
            heading = f"{len(lines) - _UNFOLDED:,} more"
            yield from (_Part("further findings", line, heading, fold=True) for line in lines[_UNFOLDED:])
    for line in unfinished.lines(results):
        yield _Part("findings", f"- {prose(shorten(line, 600))}", unfinished.TITLE)
    for line in unfinished.left_out(results):
        yield _Part("further findings", f"- {prose(shorten(line, 600))}", unfinished.LEFT_OUT, fold=True)
    for problem in (problem for problem in results.problems if not first.says(problem)):
        yield _Part("lab problems", f"- {prose(shorten(problem, 600))}", "The lab's own problems")
    for number, note in enumerate(facts.notes(results)):
        kind = "notes" if number < _UNFOLDED else "further findings"
        yield _Part(kind, f"- {prose(shorten(note, 600))}", "Notes")
    for line in (line for line in work.lines(results) if not first.says(line)):
        yield _Part("notes", f"- {prose(shorten(line, 600))}", work.TITLE)

    yield from _grid(results)
    if covered := sections.coverage_table(results):
        yield _Part("changed lines", covered)

    for number, finding in enumerate(one for one in found if one.section not in ("fixed", "before")):
        text = sections.evidence(finding, results, reference, most_lines=30)
        kind = "excerpts" if number < _UNFOLDED else "further excerpts"
        yield _Part(kind, text, "Errors" if number < 3 else "More errors", fold=number >= 3)
    for finding in found:
        if finding.section in ("fixed", "before"):
            text = sections.evidence(finding, results, reference, most_lines=15)
            yield _Part("excerpts of earlier failures", text, "Errors that base has", fold=True)
    for change in facts.size_changes(results):
        yield _Part("size changes", f"- {prose(change)}", "Change in size", fold=True)
    warnings = facts.new_warnings(results)
    for warning in warnings:
        heading = f"New compiler warnings ({len(warnings):,})"
        yield _Part("new warnings", f"- {code(shorten(warning, 300))}", heading, fold=True)

    if commits := sections.pulls(results):
        yield _Part("commits", commits, "Tested")
    yield from (
        _Part("CPUs", line, "Tested")
        for line in sections.labelled(facts.cpus(results) + facts.instruments(results))
    )
    for line in sections.labelled(facts.provenance(results)):
        yield _Part("details of the set-up", line, "Tested")
    if results.command:
        yield _Part("command", sections.shell(shorten(commands.original(results), 2000), results))


def _grid(results: Results) -> Iterator[_Part]:
    """Yield the grid. A large one is folded, with its failed or changed rows apart from the rest."""
    whole = grid(results)
    if len(whole.rows) <= _SMALL_GRID:
        if whole.rows:
            yield _Part("grid", sections.grid_table(whole, whole.rows))
        return

    def tones(row: Row) -> set[str]:
        cells = row.cells.values()
        return {"fixed" if pair.record.verdict == "fixed" else cell_mark(pair).tone for pair in cells}

    quiet = [row for row in whole.rows if tones(row) <= {"good", "quiet"}]
    eventful = [row for row in whole.rows if not tones(row) <= {"good", "quiet"}]
    eventful.sort(key=lambda row: ("bad" not in tones(row), "fixed" not in tones(row)))
    most = max(_SMALL_GRID, _GRID_CELLS // (len(whole.targets) + 1))
    for kind, heading, rows in (
        ("grid", "Checks that failed or changed", eventful),
        ("rows of the grid with no failure", "Checks with no failure", quiet),
    ):
        if rows:
            text = sections.grid_table(whole, tuple(rows[:most]))
            if len(rows) > most:
                text += f"\n\n*{len(rows) - most:,} more rows are in the full report.*"
            fold = rows is quiet or len(rows) > _SMALL_GRID
            yield _Part(kind, text, f"{heading} ({len(rows):,})", fold)
