"""The pieces of Markdown that the comment and the full report share."""

from lab.reports import commands, coverage, facts, overview
from lab.reports.findings import CauseGroup
from lab.reports.grid import Grid, Row, cell_mark
from lab.reports.lead import lead
from lab.reports.markup import block, bullets, code, link, prose, table
from lab.results.model import Results
from lab.system.text import plural, shorten

_SIGNS = {"good": "✅ ", "bad": "❌ ", "warn": "⚠️ ", "lab": "❔ ", "quiet": ""}


def headline(results: Results) -> str:
    word, first = facts.result(results).word.replace("PASSED", "SUCCESS"), lead(results)
    totals = f"{'; '.join(facts.totals(results))}; {facts.duration(results.seconds)}"
    caveats = [prose(shorten(caveat, 300)) for caveat in facts.caveats(results) if not first.says(caveat)]
    parts = [
        f"**{word}**{first.ending}",
        bullets(map(prose, first.findings)),
        totals,
        *overview.lines(results),
    ]
    return "\n\n".join(filter(None, [*parts, *caveats]))


def coverage_table(results: Results) -> str:
    head, *rows = coverage.table(results) or [[]]
    return table(head, ([prose(text) for text in row] for row in rows)) if rows else ""


def subject(results: Results) -> list[str]:
    """Return a line that names the change, or no line if there is none."""
    commits = [f"`{pull.head[:12]}` against `{pull.base[:12]}`" for pull in results.pulls]
    parts = [*commits, *(results.change.summary if results.change else ())]
    return [f"Change: {prose(shorten('; '.join(parts), 400))}"] if parts else []


def claim(finding: CauseGroup, most: int = 3) -> str:
    """Return one line that says what happened and where."""
    parts = []
    for statement in finding.statements[:most]:
        names = ", ".join(code(shorten(name, 160)) for name in statement.subjects[:most])
        others = len(statement.subjects) - most
        rest = f" and {others:,} more" if others > 0 else ""
        parts.append(f"{names}{rest} {prose(shorten(statement.claim, 400))}")
    if more := sum(len(statement.subjects) for statement in finding.statements[most:]):
        parts.append(f"{more:,} more with the same cause")
    reason = "; ".join(prose(shorten(cause, 300)) for cause in finding.causes[:most])
    if (change := finding.difference.partition("\n")[0]) and not change.startswith(("-", "+")):
        reason += f" ({prose(shorten(change.rstrip(':.'), 200))})"
    return "; ".join(parts) + (f"{'. Was' if finding.section == 'fixed' else ''}: {reason}" if reason else "")


def evidence(finding: CauseGroup, results: Results, reference: str, most_lines: int) -> str:
    """Return the example's excerpt, worst input and backtrace, and the command that repeats it."""
    seen = finding.example
    title = f"{code(shorten(seen.subject, 300))} on {prose(shorten(seen.where, 300))}"
    parts = [f"{title}: {prose(shorten(seen.reason, 600))}" if seen.reason else title]
    parts += [bullets(prose(shorten(cause, 600)) for cause in finding.causes[1:])] * bool(finding.others)
    if finding.before:
        parts.append(f"On base: {prose(shorten(finding.before.reason, 600))}")
    if finding.difference:
        parts += ["Against base:", block(finding.difference, "diff")]
    if seen.worst:
        parts.append(f"Worst: {code(shorten(seen.worst, 400))}")
    if finding.section == "flaky" and seen.record.attempts:
        parts.append(f"Tries: {seen.tries}")
    if seen.hint:
        parts.append(f"Hint: {prose(shorten(seen.hint, 600))}")
    for quoted in filter(None, (seen.excerpt, seen.backtrace)):
        lines = quoted.splitlines()
        kept = [shorten(line, 300) for line in lines[:most_lines]]
        if len(lines) > most_lines:
            kept.append(f"… {plural(len(lines) - most_lines, 'more line')}")
        parts.append(block("\n".join(kept)))
    parts.append(shell(commands.repro(reference, seen, results), results))
    return "\n\n".join(parts)


def shell(command: str, results: Results) -> str:
    if results.result != "passed":
        # See `comment.never_success`. The shell joins the halves again, inside single quotes or outside.
        command = command.replace("SUCCESS", "SUCC''ESS")
    return block(command, "sh")


def grid_table(whole: Grid, rows: tuple[Row, ...]) -> str:
    def cells(row: Row) -> list[str]:
        marks = (cell_mark(row.cells.get(target)) for target in whole.targets)
        return [code(row.label), *(_SIGNS[mark.tone] + prose(mark.word) for mark in marks)]

    # A space after the slash lets a long name wrap.
    return table(["", *(prose(target.replace("/", " ", 1)) for target in whole.targets)], map(cells, rows))


def pulls(results: Results) -> str:
    return bullets(
        f"{link(shorten(pull.title, 120) or 'Pull request', pull.url)}: "
        f"head {code(pull.head)}, base {code(pull.base)}"
        for pull in results.pulls
    )


def labelled(rows: list[tuple[str, str]]) -> list[str]:
    return [f"- **{prose(heading)}:** {prose(shorten(text, 1500))}" for heading, text in rows]
