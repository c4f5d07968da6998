"""`timing`: compare a command's run time with its time in a reference cell."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Annotated, Self

from pydantic import Field, model_validator

from lab.checks.kind import Cell, RatioKind
from lab.config.fields import Regex
from lab.errors import LabError
from lab.results.finding import Finding
from lab.results.model import Metrics, Series, Symptoms, Work, WorkChange
from lab.results.work import work_changes

CONFIDENCE = 0.99
_MOST_COUNTS = 5
_ROUNDS = 3
"""How many times `repeats` pairs may be run while the interval still holds the limit."""
_TIME = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(ns|us|µs|ms|s|)\s*")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "": 1.0}


@dataclass(frozen=True)
class Interval:
    """A confidence interval."""

    low: float
    high: float
    confidence: float


def median_interval(values: list[float]) -> Interval:
    """Return the median's interval by the sign test, which fits any noise. 99% needs 8 values."""
    ordered, count = sorted(values), len(values)

    def confidence(dropped: int) -> float:
        return 1 - sum(math.comb(count, below) for below in range(dropped + 1)) / (1 << (count - 1))

    dropped = 0
    while confidence(dropped + 1) >= CONFIDENCE:
        dropped += 1
    return Interval(ordered[dropped], ordered[-1 - dropped], confidence(dropped))


@dataclass(frozen=True, kw_only=True)
class Samples:
    """The times or instruction counts measured in this cell and in its reference."""

    own: list[float] = field(default_factory=list)
    reference: list[float] = field(default_factory=list)
    """Each was taken next to the one of `own` with the same index."""
    are_instructions: bool = False
    change: WorkChange | None = None

    @property
    def ratios(self) -> list[float]:
        return [own / reference for own, reference in zip(self.own, self.reference, strict=False)]


class _Abort(Exception):
    """Ends the measuring early, with the check's finding."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Timing(RatioKind[Samples | Finding]):
    """Checks a command's run time, or under QEMU its instruction count."""

    key = "timing"
    exclusive = True

    warmup: Annotated[int, Field(ge=0)] = 1
    repeats: Annotated[int, Field(ge=3, le=200)] = 10
    inner_time: Regex | None = None
    count_instructions: bool | None = None

    @model_validator(mode="after")
    def _inner_time_has_one_group(self) -> Self:
        if self.inner_time is not None and re.compile(self.inner_time).groups != 1:
            raise ValueError(r"inner_time needs one group around the time, as in 'took (\S+)'")
        return self

    def collect(self, cell: Cell) -> Samples | Finding:
        cells = [cell] if cell.reference is None else [cell, cell.reference]
        samples = Samples(are_instructions=cell.emulated)
        try:
            self._require_comparable(cells)
            if cell.emulated:
                samples = self._counts(cells)
            else:
                self._interleave(cells, samples)
        except _Abort as abort:
            return abort.finding
        return samples

    def judge(self, evidence: Samples | Finding, reference: Samples | Finding | None) -> Finding:
        if isinstance(evidence, Finding):
            return evidence
        return self._judge_counts(evidence) if evidence.are_instructions else self._judge_times(evidence)

    def _require_comparable(self, cells: list[Cell]) -> None:
        emulated = [cell for cell in cells if cell.emulated]
        if not emulated:
            return
        reason = f"{emulated[0].target.name} is emulated, and QEMU's timings mean nothing"
        is_alike = len(emulated) == len(cells) and len({cell.target.arch for cell in cells}) == 1
        # A program that times itself often runs for a fixed time, and then its count says nothing.
        if is_alike and self.count_instructions is None and self.inner_time:
            reason += "; if the command does a fixed amount of work, set `count_instructions: true`"
        elif is_alike and self.count_instructions is not False:
            if not (obstacle := next(filter(None, (cell.plugin_obstacle for cell in cells)), None)):
                return
            reason += f"; to count instructions, {obstacle}"
        raise _Abort(Finding(outcome="skipped", reason=reason))

    def _interleave(self, cells: list[Cell], samples: Samples) -> None:
        turns = list(zip(cells, (samples.own, samples.reference), strict=False))
        for _ in range(self.warmup):
            for cell in cells:
                self._time(cell, cells[0])
        for pair in range(1, _ROUNDS * self.repeats + 1):
            cells[0].progress(f"repeat {pair}")
            # Taking turns to go first cancels a drift in the machine's speed.
            for cell, values in turns if pair % 2 else reversed(turns):
                values.append(self._time(cell, cells[0]))
            if pair % self.repeats == 0 and self._is_settled(samples.ratios):
                return

    def _is_settled(self, ratios: list[float]) -> bool:
        if not ratios or self.max_ratio is None:
            return True
        interval = median_interval(ratios)
        return interval.high <= self.max_ratio or self._is_too_slow(interval)

    def _is_too_slow(self, interval: Interval) -> bool:
        return (
            self.max_ratio is not None and interval.low > self.max_ratio and interval.confidence >= CONFIDENCE
        )

    def _time(self, cell: Cell, own: Cell) -> float:
        output = own.folder / "output.txt"
        output.unlink(missing_ok=True)
        exit = cell.run(self.run, output=output if self.inner_time else None)
        if not exit.ok:
            raise _abort(Finding.of(exit), cell, own)
        if self.inner_time is None:
            return max(exit.seconds, 1e-9)
        reported = _last_match(self.inner_time, output)
        match = _TIME.fullmatch(reported or "")
        if match and 0 < float(match[1]) < math.inf:
            return float(match[1]) * _SECONDS[match[2]]
        reason = f"reported `{reported}`, which is not a time above zero"
        if reported is None:
            reason = f"no line of the output matches inner_time `{self.inner_time}`"
        raise _abort(Finding(outcome="failed", reason=reason), cell, own)

    def _counts(self, cells: list[Cell]) -> Samples:
        """Count once, and again while it is over the limit. Spinning threads make counts vary."""
        samples = Samples(are_instructions=True)
        for _ in range(_MOST_COUNTS):
            profiles = [self._count(cell, cells[0]) for cell in cells]
            for values, profile in zip((samples.own, samples.reference), profiles, strict=False):
                values.append(sum(work.instructions for work in profile))
            if (
                self.max_ratio is None
                or not samples.reference
                or min(samples.own) <= self.max_ratio * max(samples.reference)
            ):
                return samples
        more = (one for one in work_changes(None, profiles[1], profiles[0]) if one.is_more)
        return replace(samples, change=next(more, None))

    def _count(self, cell: Cell, own: Cell) -> list[Work]:
        exit, profile = cell.count(self.run)
        if not exit.ok:
            raise _abort(Finding.of(exit), cell, own)
        if profile is None:
            raise LabError("the emulator's count of instructions is incomplete")
        if every := profile.of(None):
            return every
        reason = f"no instructions to count: the command started no {cell.target.arch} program"
        raise _abort(Finding(outcome="failed", reason=reason), cell, own)

    def _judge_counts(self, samples: Samples) -> Finding:
        metrics: Metrics = {"instructions": int(min(samples.own))}
        if not samples.reference:
            return Finding(outcome="passed", metrics=metrics)
        ratio = min(samples.own) / max(samples.reference)
        metrics |= {
            "reference_instructions": int(max(samples.reference)),
            "instruction_ratio": _rounded(ratio),
        }
        notes = ("Compared by instructions executed under QEMU, not by time.",)
        finding = Finding(outcome="passed", metrics=metrics, notes=notes)
        if self.max_ratio is None or ratio <= self.max_ratio:
            return finding
        symptoms = Symptoms("too many instructions", measures=("instruction_ratio",))
        where = (
            f", most of the extra ones in `{samples.change.function}`" if samples.change and ratio > 1 else ""
        )
        return self._over_limit(finding, f"executes {ratio:.4g} times as many instructions{where}", symptoms)

    def _judge_times(self, samples: Samples) -> Finding:
        series = tuple(
            Series(name=name, x_label="repeat", y_label="seconds", points=tuple(enumerate(values, 1)))
            for name, values in (("this cell", samples.own), ("reference", samples.reference))
            if values
        )
        alone: Metrics = {"seconds": _rounded(median(samples.own)), "repeats": len(samples.own)}
        if not samples.reference:
            return Finding(outcome="passed", metrics=alone, series=series)
        ratio, interval = median(samples.ratios), median_interval(samples.ratios)
        metrics: Metrics = {
            "ratio": _rounded(ratio),
            "ratio_low": _rounded(interval.low),
            "ratio_high": _rounded(interval.high),
            "confidence": _rounded(interval.confidence),
            "reference_seconds": _rounded(median(samples.reference)),
            **alone,
        }
        summary = (
            f"takes {ratio:.3g} times as long as the reference ({interval.low:.3g} to {interval.high:.3g})"
        )
        finding = Finding(outcome="passed", metrics=metrics, series=series)
        if self._is_too_slow(interval):
            return self._over_limit(finding, summary, Symptoms("too slow", measures=("ratio",)))
        unsure = f"Too noisy to rule out a ratio above {self.max_ratio}: it {summary}."
        return finding if self._is_settled(samples.ratios) else replace(finding, notes=(unsure,))

    def _over_limit(self, finding: Finding, summary: str, symptoms: Symptoms) -> Finding:
        why = f"{summary}; the limit is {self.max_ratio:g}"
        return replace(finding, outcome="failed", reason=why, excerpt=why, cause="slower", symptoms=symptoms)


def _abort(failure: Finding, cell: Cell, own: Cell) -> _Abort:
    return _Abort(failure if cell is own else Finding.without_reference(failure.reason))


def _last_match(pattern: str, path: Path) -> str | None:
    found, compiled = None, re.compile(pattern)
    with path.open(errors="replace") as file:
        for line in iter(lambda: file.readline(1 << 16), ""):
            if match := compiled.search(line.rstrip("\n")):
                found = match[1]
    return found


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
