"""Reports. Each is drawn from `results.json` and the logs beside it, and from nothing else."""

from collections.abc import Iterable
from importlib import import_module

from lab.errors import UsageError, unknown
from lab.results.folder import Run

# Each format is the module of its name, which has `render(run)` or, to stream its text, `pieces(run)`.
# It is imported on demand, so that `lab run` never waits for Jinja.
FORMATS = ("text", "comment", "easybuild", "markdown", "html", "junit")


def pieces(run: Run, format: str) -> Iterable[str]:
    """Return the report on `run` in pieces. Secrets are masked in every format but `text`."""
    if format not in FORMATS:
        raise UsageError(unknown("format", format, FORMATS))
    module = import_module(f"lab.reports.{format}")
    report: Iterable[str] = module.pieces(run) if hasattr(module, "pieces") else [module.render(run)]
    return report


def render(run: Run, format: str) -> str:
    return "".join(pieces(run, format))
