"""`binary`: what is in a program or library, read without running it."""

import re
from dataclasses import dataclass, field
from fnmatch import filter as matching
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lab.checks.kind import Cell, CheckKind
from lab.checks.machinecode import archive, baseline, pages
from lab.checks.machinecode.elf import Unreadable
from lab.checks.machinecode.isa import ARCHES
from lab.checks.machinecode.survey import FRAME_ARCHES, CodeSurvey, SymbolSurvey, any_of, version_number
from lab.config.fields import Many, Size, Strict, short_for
from lab.results.finding import Finding
from lab.results.model import Metrics
from lab.targets.model import lengths

_SHOWN = 10
_LOGGED = 5000
_START_UP_BYTES = 1024
"""More than the start-up code that the compiler links into every file without an unwind entry."""


def _share(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text in ("true", "yes", "all", "false", "no"):
        return None if text in ("false", "no") else 1.0
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(%?)", text):
        share = float(match[1]) / (100 if match[2] else 1)
        if share <= 1:
            return share
    raise ValueError(f"`{value}` is not a share of the functions; write it like true, 95% or 0.95")


def _one_for_each_arch(names: tuple[str, ...]) -> tuple[str, ...]:
    arches = [baseline.parse(name).arch for name in names]
    if not arches or len(set(arches)) < len(arches):
        raise ValueError("give one baseline for each architecture, such as [armv8-a, x86-64-v2]")
    return names


def _glibc_version(text: str) -> str:
    if not (match := re.fullmatch(r"(?:GLIBC_)?(\d+(\.\d+)+)", text)):
        raise ValueError(f"`{text}` is not a glibc version; write it like 2.28")
    return match[1]


def _page_size(size: int) -> int:
    if size < 4096 or size.bit_count() > 1:
        raise ValueError(f"{size} bytes is not a page size; write it like 16k or 64k")
    return size


class Isa(Strict):
    """The `isa` option: the instruction set that code must stay within, and the functions that need not."""

    baseline: Annotated[Many[str], AfterValidator(_one_for_each_arch)]
    allow: Many[str] = ()


class Symbols(Strict):
    """The `symbols` option: required and forbidden symbols, and the newest glibc version allowed."""

    required: Many[str] = ()
    forbidden: Many[str] = ()
    max_glibc: Annotated[str, AfterValidator(_glibc_version)] | None = None


@dataclass(frozen=True, kw_only=True)
class PartResult:
    """The result of one part of the check, such as `max_stack` or `isa`."""

    problem: str | None = None
    culprits: tuple[str, ...] = ()
    """One line for each function or symbol at fault, the worst first."""
    cause: str = ""
    metrics: Metrics = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    skipped: str | None = None


class Binary(CheckKind[tuple[PartResult, ...]]):
    """Checks the stack frames, instructions and symbols of built files."""

    key = "binary"
    runs_code = False

    file: Annotated[Many[str], Field(min_length=1)]
    functions: Many[str] = ()
    max_stack: Size | None = None
    frame_pointers: Annotated[Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(_share)] = None
    isa: Annotated[Isa, short_for("baseline")] | None = None
    symbols: Symbols | None = None
    page_size: Annotated[Size, AfterValidator(_page_size)] | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not (self._reads_frames or self.isa or self.page_size) and self.symbols in (None, Symbols()):
            raise ValueError("nothing to check; add max_stack, frame_pointers, isa, symbols or page_size")
        return self

    @property
    def _reads_frames(self) -> bool:
        return self.max_stack is not None or self.frame_pointers is not None

    def collect(self, cell: Cell) -> tuple[PartResult, ...]:
        arch = cell.target.arch
        baselines = map(baseline.parse, self.isa.baseline if self.isa else ())
        code = CodeSurvey(
            patterns=tuple(map(cell.expand, self.functions)),
            wants_frames=self._reads_frames and arch in FRAME_ARCHES,
            lengths=lengths(cell.target),
            baseline=next((level for level in baselines if level.arch == arch), None),
            allowed=tuple(map(cell.expand, self.isa.allow)) if self.isa else (),
        )
        symbols = SymbolSurvey()
        try:
            misfits = self._read(cell, code, symbols)
            parts = self._code_parts(arch, code)
            if self.symbols:
                parts.append(_symbols(self.symbols, symbols))
            if self.page_size:
                parts.append(_pages(self.page_size, misfits))
        except Unreadable as error:
            parts = [PartResult(problem=str(error), cause=str(error))]
        for part in parts:
            if part.problem:
                cell.log(_listing(part, _LOGGED))
        return tuple(parts)

    def judge(self, evidence: tuple[PartResult, ...], reference: tuple[PartResult, ...] | None) -> Finding:
        metrics = {name: value for part in evidence for name, value in part.metrics.items()}
        notes = tuple(note for part in evidence for note in part.notes)
        if failed := [part for part in evidence if part.problem]:
            return Finding(
                outcome="failed",
                reason="; ".join(part.problem or "" for part in failed),
                excerpt="\n".join(_listing(part, _SHOWN) for part in failed),
                cause="; ".join(part.cause for part in failed),
                metrics=metrics,
                notes=notes,
            )
        if skipped := [part.skipped for part in evidence if part.skipped]:
            return Finding(outcome="skipped", reason="; ".join(skipped), metrics=metrics, notes=notes)
        return Finding(outcome="passed", metrics=metrics, notes=notes)

    def _read(self, cell: Cell, code: CodeSurvey, symbols: SymbolSurvey) -> list[tuple[str, str | None]]:
        """Fill both surveys. Return each linked file, with any reason why `page_size` bars it."""
        names, misfits = {}, []
        for pattern in self.file:
            found = cell.find(pattern)
            if not found:
                raise Unreadable(f"no file matches `{cell.expand(pattern)}`")
            # libx.so and libx.so.1 are usually one file.
            names.update({path: name.rpartition("/")[2] for name, path in found.items()})
        for path, name in names.items():
            cell.progress(name)
            try:
                for elf in archive.objects(path):
                    if elf.arch != cell.target.arch:
                        raise Unreadable(f"is built for {elf.arch}, not {cell.target.arch}")
                    if code.wants_frames or code.baseline:
                        code.add(elf, elf.member or (name if len(names) > 1 else ""))
                    if self.symbols:
                        symbols.add(elf)
                    if self.page_size and elf.is_linked:
                        misfits.append((elf.member or name, pages.misfit(elf.segments(), self.page_size)))
            except Unreadable as error:
                raise Unreadable(f"{name} {error}") from None
        return misfits

    def _code_parts(self, arch: str, code: CodeSurvey) -> list[PartResult]:
        if arch not in ARCHES and (self._reads_frames or self.isa):
            return [PartResult(skipped=f"the lab can't read {arch} instructions")]
        if self._reads_frames and not code.wants_frames:
            return [PartResult(skipped=f"the lab can't read {arch} stack frames")]
        if not code.wants_frames and not code.baseline:
            if not self.isa:
                return []
            why = f"`isa` has no baseline for {arch}"
            return [
                PartResult(notes=(f"{why}.",)) if self.symbols or self.page_size else PartResult(skipped=why)
            ]
        if not code.functions and (code.patterns or code.wants_frames or not code.unclaimed_bytes):
            sought = f" matches {', '.join(f'`{pattern}`' for pattern in code.patterns)}"
            raise Unreadable(f"no function{sought if code.patterns else ' found'} in {', '.join(self.file)}")
        notes = [
            f"No function matches `{pattern}`." for pattern in code.patterns if pattern not in code.matched
        ]
        if code.wants_frames and code.unclaimed_bytes > _START_UP_BYTES:
            notes.append(f"{code.unclaimed_bytes:,} bytes of code lie outside any known function.")
        if self.isa and not code.baseline:
            notes.append(f"`isa` has no baseline for {arch}.")
        parts = [PartResult(metrics={"functions": code.functions}, notes=tuple(notes))]
        if self.max_stack is not None:
            parts.append(_stack(self.max_stack, code))
        if self.frame_pointers is not None:
            parts.append(_frame_pointers(self.frame_pointers, code))
        if code.baseline:
            parts.append(_isa(code.baseline.name, code))
        return parts


def _stack(limit: int, code: CodeSurvey) -> PartResult:
    ranked = sorted(code.frames, key=lambda item: (-item[1].size, item[0]))
    lines = [f"{name}: {frame.size:,} bytes{' or more' * frame.is_dynamic}" for name, frame in ranked]
    over = sum(frame.size > limit for _, frame in ranked)
    name, largest = ranked[0]
    metrics: Metrics = {
        "max_stack": largest.size,
        "max_stack_function": name,
        "frames_over_limit": over,
        "largest_frames": lines[:_SHOWN],
    }
    notes = []
    if dynamic := [name for name, frame in ranked if frame.is_dynamic]:
        metrics["dynamic_frames"] = dynamic[:_SHOWN]
        notes.append(f"Not counted: what {_few(dynamic)} allocate{'s' * (len(dynamic) == 1)} at run time.")
    problem = f"{name} has a frame of {largest.size:,} bytes; the limit is {limit:,}"
    if over > 1:
        problem += f", and {over:,} functions are over it"
    return PartResult(
        problem=problem if over else None,
        culprits=tuple(lines[:over]),
        cause=f"large frame in {name}",
        metrics=metrics,
        notes=tuple(notes),
    )


def _frame_pointers(least: float, code: CodeSurvey) -> PartResult:
    callers = sum(not frame.is_leaf for _, frame in code.frames)
    if not callers:
        return PartResult(metrics={"non_leaf_functions": 0}, notes=("Every function is a leaf.",))
    without = sorted(name for name, frame in code.frames if not frame.is_leaf and not frame.has_frame_pointer)
    share = (callers - len(without)) / callers
    problem = f"{len(without):,} of {callers:,} non-leaf functions keep no frame pointer"
    if least < 1:
        problem += f"; at least {100 * least:g}% must keep one"
    return PartResult(
        problem=problem if share < least - 1e-12 else None,
        culprits=tuple(without),
        cause="no frame pointers",
        metrics={
            # Rounded down, so that 1.0 means all of them.
            "frame_pointer_share": (callers - len(without)) * 10000 // callers / 10000,
            "non_leaf_functions": callers,
            "without_frame_pointer": without[:_SHOWN],
        },
    )


def _isa(level: str, code: CodeSurvey) -> PartResult:
    ranked = sorted(code.violations, key=lambda item: (-item.count, item.function))
    features = sorted({feature for item in ranked for feature in item.features})
    names = [item.function for item in ranked]
    return PartResult(
        problem=f"{', '.join(features)} beyond {level}, in {_few(names)}" if ranked else None,
        culprits=tuple(
            f"{item.function}: {item.count:,} of {', '.join(item.features)}, such as `{item.example}`"
            for item in ranked
        ),
        cause=f"{', '.join(features)} beyond {level}",
        metrics={
            "instructions_beyond_baseline": sum(item.count for item in ranked),
            "features_beyond_baseline": features,
            "functions_beyond_baseline": names[:_SHOWN],
            "allowed_functions": code.excused,
        },
    )


def _symbols(wanted: Symbols, found: SymbolSurvey) -> PartResult:
    visible = found.exported | found.imported
    if not visible and (wanted.required or wanted.forbidden):
        return PartResult(problem="there are no symbols to check; is the file stripped?", cause="no symbols")
    missing = [pattern for pattern in wanted.required if not matching(found.exported, pattern)]
    forbidden = sorted(filter(any_of(wanted.forbidden).match, visible))
    newest = ".".join(map(str, max(found.glibc))) if found.glibc else None
    too_new = [
        f"{name}@GLIBC_{'.'.join(map(str, version))}"
        for version in sorted(found.glibc, reverse=True)
        if wanted.max_glibc and version > version_number(wanted.max_glibc)
        for name in sorted(found.glibc[version])
    ]
    problems = [f"does not export {_few(missing)}"] if missing else []
    if forbidden:
        problems.append(f"has the forbidden symbol{'s' * (len(forbidden) > 1)} {_few(forbidden)}")
    if too_new:
        problems.append(f"needs glibc {newest}, and the limit is {wanted.max_glibc}: {_few(too_new)}")
    kinds = {"missing": missing, "forbidden": forbidden, "too_new": too_new}
    return PartResult(
        problem="; ".join(problems) or None,
        culprits=tuple(f"{kind.replace('_', ' ')}: {name}" for kind in kinds for name in kinds[kind]),
        cause="; ".join(problems),
        metrics={
            "glibc": newest,
            **{f"{kind}_symbols": names[:_SHOWN] for kind, names in kinds.items() if names},
        },
    )


def _pages(size: int, files: list[tuple[str, str | None]]) -> PartResult:
    if not files:
        return PartResult(
            problem="`page_size` needs a program or a shared library", cause="nothing is linked"
        )
    misfits = [(name, why) for name, why in files if why]
    problem = f"{_few([name for name, _ in misfits])} can't load with {size // 1024} KiB pages"
    return PartResult(
        problem=problem if misfits else None,
        culprits=tuple(f"{name}: {why}; link it with -Wl,-z,max-page-size={size}" for name, why in misfits),
        cause=problem,
        metrics={"linked_files": len(files), "unloadable_files": [name for name, _ in misfits[:_SHOWN]]},
    )


def _few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _listing(part: PartResult, most: int) -> str:
    rest = [f"and {len(part.culprits) - most:,} more"] if len(part.culprits) > most else []
    return "\n  ".join([part.problem or "", *part.culprits[:most], *rest])
