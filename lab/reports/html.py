"""The report as one HTML file that needs nothing else. Its template, style and scripts are in `page/`."""

import base64
import hashlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from lab.reports import commands, coverage, facts, unfinished, work
from lab.reports.cells import cell_of, pairs
from lab.reports.findings import TITLES, TONES, findings
from lab.reports.grid import SIGNS, cell_mark, grid, mark, outcome_mark
from lab.reports.lead import lead
from lab.reports.masking import Masker
from lab.reports.page_data import PageData
from lab.results.folder import Run
from lab.results.model import AnyRecord, BuildResult, Results

_PAGE = Path(__file__).parent / "page"
_SCRIPTS = ("elements.js", "plots.js", "cases.js", "cell.js", "grid.js")
_MOST_FINDINGS = 50


def pieces(run: Run) -> Iterator[str]:
    mask = Masker(run)
    return compose(run, mask.results(run.results), mask, mask(commands.nearby(run.reference)))


def compose(run: Run, results: Results, mask: Masker, reference: str) -> Iterator[str]:
    """Yield the page for `run`, given its masked `results`. `reference` is the RUN of `lab repro`."""
    cells = pairs(results)
    numbers = {id(side): number for number, pair in enumerate(cells) for side in (pair.record, pair.base)}

    def anchor(record: AnyRecord) -> str:
        number = numbers.get(id(record))
        return "" if number is None else f"#cell-{number}{'-base' if record.side == 'base' else ''}"

    axes: dict[str, dict[str, None]] = {}
    for pair in cells:
        for axis, value in pair.record.axes.items():
            axes.setdefault(axis, {})["null" if value is None else value] = None

    script = "\n".join((_PAGE / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    templates = Environment(
        loader=FileSystemLoader(_PAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("report.html").generate(
        results=results,
        facts=facts,
        lead=lead(results),
        coverage=coverage,
        work=work,
        unfinished=unfinished,
        sections=[
            (section, TITLES[section], TONES[section], list(group))
            for section, group in groupby(findings(results), lambda finding: finding.section)
        ],
        most_findings=_MOST_FINDINGS,
        grid=grid(results),
        builds=[pair for pair in cells if isinstance(pair.record, BuildResult)],
        axes=axes,
        signs=SIGNS,
        anchor=anchor,
        cell_of=cell_of,
        mark=mark,
        cell_mark=cell_mark,
        outcome_mark=outcome_mark,
        repro=lambda seen: commands.repro(reference, seen, results),
        command=commands.original(results),
        data=PageData(run, results, mask, reference).json(cells),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
