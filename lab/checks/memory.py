"""`memory`: the peak of a command's process tree, and whether it keeps growing."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator

from lab.checks.kind import Cell, RatioKind
from lab.config.fields import Duration, Size, parse_size
from lab.results.exit import Exit
from lab.results.finding import Finding
from lab.results.model import Metrics, Series, Symptoms

_FEWEST_SAMPLES = 16
_WINDOWS = 8
_PLOTTED = 300
_MEASURE = {"peak": "peak_rss", "growth": "growth", "ratio": "ratio"}


def _size_with_unit(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d*\.\d+|.*%", value.strip()):
        raise ValueError(f"`{value}` is not a size; max_growth is in bytes, such as 10MB")
    return parse_size(value)


@dataclass(frozen=True)
class Usage:
    """A command's exit, with its memory samples, and whether it ran under QEMU."""

    exit: Exit
    emulated: bool


def growth(samples: list[int]) -> int:
    """Return how many bytes higher `samples` end than they start.

    A leak lifts the lows, the median and the highs alike, which a passing spike or a sawtooth does not.
    The end is the higher of the last two windows, since a program may free everything before it exits.
    """
    width = len(samples) // _WINDOWS
    first, *last = (
        sorted(part) for part in (samples[:width], samples[-2 * width : -width], samples[-width:])
    )
    ranks = (width // 10, width // 2, width - 1 - width // 10)
    return max(0, *(min(window[rank] - first[rank] for rank in ranks) for window in last))


class Memory(RatioKind[Usage]):
    """Checks a command's peak memory and its growth over time."""

    key = "memory"

    max_growth: Annotated[Size, BeforeValidator(_size_with_unit)] | None = None
    max_rss: Size | None = None
    warmup: Duration | None = None
    """The first quarter of the run, by default."""

    def collect(self, cell: Cell) -> Usage:
        return Usage(cell.run(self.run, sample_memory=True), cell.emulated)

    def judge(self, evidence: Usage, reference: Usage | None) -> Finding:
        exit = evidence.exit
        metrics: Metrics = {"peak_rss": exit.peak_rss}
        series = _plot(exit)
        if not exit.ok:
            return replace(Finding.of(exit), metrics=metrics, series=series)
        if not exit.peak_rss or (reference and reference.exit.ok and not reference.exit.peak_rss):
            return Finding(outcome="error", reason="the runtime could not measure the command's memory")
        if self.against and reference is None:
            return Finding(outcome="error", reason="the cell that `against` picks did not run")

        problems: dict[str, str] = {}
        unchecked: list[str] = []
        if self.max_rss is not None and not evidence.emulated and exit.peak_rss > self.max_rss:
            problems["peak"] = f"peaks at {_size(exit.peak_rss)}; the limit is {_size(self.max_rss)}"

        warmup = exit.seconds / 4 if self.warmup is None else self.warmup
        settled = [size for seconds, size in exit.rss if seconds >= warmup]
        if len(settled) >= _FEWEST_SAMPLES:
            metrics["growth"] = grown = growth(settled)
            if self.max_growth is not None and grown > self.max_growth:
                problems["growth"] = (
                    f"grows by {_size(grown)} after warm-up; the limit is {_size(self.max_growth)}"
                )
        elif self.max_growth is not None:
            unchecked.append(f"it ran for {exit.seconds:.2g} s, too briefly to show growth after warm-up")

        if reference is not None and reference is not evidence:
            if not reference.exit.ok:
                if not problems:
                    lost = Finding.without_reference(reference.exit.reason)
                    return replace(lost, metrics=metrics, series=series)
            elif evidence.emulated != reference.emulated:
                unchecked.append(
                    "only one of this cell and its reference is emulated, and QEMU's own memory would count"
                )
            else:
                ratio = exit.peak_rss / reference.exit.peak_rss
                metrics |= {"ratio": round(ratio, 3), "reference_peak_rss": reference.exit.peak_rss}
                if self.max_ratio is not None and ratio > self.max_ratio:
                    problems["ratio"] = (
                        f"peaks at {_size(exit.peak_rss)}, {ratio:.3g} times the reference's "
                        f"{_size(reference.exit.peak_rss)}; the limit is {self.max_ratio:g}"
                    )

        notes = ["The figures include QEMU's own memory."] if evidence.emulated else []
        if self.max_rss is not None and evidence.emulated:
            if self.max_growth is None and self.max_ratio is None:
                unchecked.append("max_rss applies natively only, and this target is emulated")
            else:
                notes.append("max_rss was not applied: it applies natively only.")
        reason = "; ".join(problems.values() or unchecked) or None
        return Finding(
            outcome="failed" if problems else "skipped" if unchecked else "passed",
            reason=reason,
            excerpt=reason if problems else None,
            cause=f"memory: {', '.join(problems)}" if problems else None,
            symptoms=Symptoms(
                "\n".join(f"over the limit on {name}" for name in problems),
                measures=tuple(_MEASURE[name] for name in problems),
            ),
            metrics=metrics,
            series=series,
            notes=tuple(notes),
        )


def _plot(exit: Exit) -> tuple[Series, ...]:
    stride = len(exit.rss) // _PLOTTED + 1
    peaks = (
        max(exit.rss[at : at + stride], key=lambda point: point[1]) for at in range(0, len(exit.rss), stride)
    )
    points = tuple((round(seconds, 3), round(size / 2**20, 2)) for seconds, size in peaks)
    series = Series(name="resident memory", x_label="seconds", y_label="MiB", points=points, style="line")
    return (series,) if points else ()


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count:,} bytes"
