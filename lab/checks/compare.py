"""`compare`: compare one cell's output with a reference cell's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from lab.checks.kind import Cell, CommandKind
from lab.checks.numerics.formats import ARRAYS, DTYPES, TEXTS, Dtype, Mismatch, short_name, suffix
from lab.config.fields import Many, Selector
from lab.results.exit import Exit
from lab.results.finding import Finding
from lab.results.model import Metrics, Symptoms
from lab.results.patterns import series
from lab.results.symptoms import printed as text_of

if TYPE_CHECKING:
    from lab.checks.numerics.differences import Differences

Bound = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_MEASURES = {"abs": "absolute", "rel": "relative", "ulp": "ULP"}


@dataclass(frozen=True, kw_only=True)
class Output:
    """How a command ended, and the output that is to be compared."""

    exit: Exit
    stdout: Path
    files: dict[str, Path]
    """By their path in `$OUT`."""
    unmatched: tuple[str, ...] = ()
    """The entries of `files` that name nothing."""
    left_out: tuple[str, ...] = ()
    """What else it wrote to `$OUT`."""
    big_endian: bool = False


class Compare(CommandKind[Output]):
    """Checks that a command's output matches the reference cell's, within a tolerance."""

    key = "compare"

    against: Annotated[Selector, Field(min_length=1)]
    files: Many[str] = ()
    dtype: Annotated[Dtype | None, BeforeValidator(short_name)] = None
    ulp: Bound | None = None
    rtol: Bound | None = None
    atol: Bound | None = None
    strict_nan: bool = False

    @model_validator(mode="after")
    def _files_are_readable(self) -> Self:
        for pattern in self.files:
            if pattern.startswith("/") or ".." in pattern.split("/"):
                raise ValueError(f"`{pattern}` is outside $OUT; write the file there, and give its name")
            extension = suffix(pattern)
            if not self.dtype and extension.isalnum() and extension not in ARRAYS + TEXTS:
                raise ValueError(_needs_dtype(pattern))
        return self

    def reference(self) -> Selector:
        return self.against

    def collect(self, cell: Cell) -> Output:
        stdout = cell.folder / "stdout"
        exit = cell.run(self.run, stdout=stdout)
        written = {p.relative_to(cell.out).as_posix(): p for p in sorted(cell.out.rglob("*")) if p.is_file()}
        chosen = {name for name in written if suffix(name) in ARRAYS and not self.files}
        unmatched = []
        for pattern in self.files:
            glob = cell.expand(pattern.removeprefix("$OUT/").removeprefix("${OUT}/").removeprefix("./"))
            names = {name for name in written if name == glob or fnmatchcase(name, glob)}
            chosen |= names
            if not names:
                unmatched.append(glob)
        return Output(
            exit=exit,
            stdout=stdout,
            files={name: written[name] for name in sorted(chosen)},
            unmatched=tuple(unmatched),
            left_out=tuple(name for name in written if name not in chosen),
            big_endian=cell.target.arch == "s390x",
        )

    def judge(self, evidence: Output, reference: Output | None) -> Finding:
        from lab.checks.numerics.differences import Differences

        if not evidence.exit.ok:
            return Finding.of(evidence.exit)
        if reference is None:
            return Finding(outcome="error", reason="the cell that `against` picks did not run")
        if not reference.exit.ok:
            return Finding.without_reference(reference.exit.reason)
        if untyped := [n for n in evidence.files if not self.dtype and suffix(n) not in ARRAYS + TEXTS]:
            return Finding(outcome="error", reason=_needs_dtype(untyped[0]))
        found = Differences(ulp=self.ulp, rtol=self.rtol, atol=self.atol, strict_nan=self.strict_nan)
        mismatches = self._compare(evidence, reference, found)
        finding = _finding(found, mismatches, is_reference=evidence is reference)
        if finding.outcome == "failed":
            finding = replace(finding, symptoms=self._symptoms(evidence, found, mismatches))
        if evidence is reference:
            return finding
        return replace(finding, notes=(*finding.notes, *self._not_compared(evidence, reference, found)))

    def _not_compared(self, ours: Output, theirs: Output, found: "Differences") -> Iterator[str]:
        if names := sorted({*ours.left_out, *theirs.left_out}):
            yield f"Not compared: {series(names, most=5)} in $OUT. `files` says which files are."
        if self.files and ours.stdout.is_file() and ours.stdout.stat().st_size:
            yield "Standard output was not compared, since the check has `files`."
        if found.other_nan and not self.strict_nan:
            yield (
                "NaNs of another sign or payload than the reference's were taken as equal, first at "
                f"{found.other_nan.where}. `strict_nan: true` tells them apart."
            )

    def _symptoms(self, ours: Output, found: "Differences", mismatches: list[Mismatch]) -> Symptoms:
        lines = [*map(str, mismatches), *found.first]
        # Text is compared no further than its first mismatch, so the rest is set against base's own.
        if mismatches:
            texts = [path for name, path in ours.files.items() if suffix(name) in TEXTS]
            lines += map(text_of, texts if self.files else [ours.stdout])
        # An error within the tolerance may grow: it is not what fails.
        sizes = ("max_ulp", "max_abs") if found.numbers_differ else ()
        return Symptoms(
            "\n".join(lines),
            details="\n".join(map(str, found.first.values())),
            measures=(*sizes, "beyond_tolerance"),
        )

    def _compare(self, ours: Output, theirs: Output, found: "Differences") -> list[Mismatch]:
        mismatches = [Mismatch("no output", f"nothing in $OUT matches {glob}") for glob in ours.unmatched]
        for odd in sorted(ours.files.keys() ^ theirs.files.keys()):
            side = "here" if odd in ours.files else "in the reference"
            mismatches.append(Mismatch("different files", f"{odd} was written only {side}"))
        names: list[str | None] = [name for name in ours.files if name in theirs.files]
        for name in names if self.files else [None, *names]:
            try:
                self._compare_one(name, ours, theirs, found)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        return mismatches

    def _compare_one(self, name: str | None, ours: Output, theirs: Output, found: "Differences") -> None:
        """Compare the file `name`, or standard output if it is None."""
        from lab.checks.numerics import arrays, printed

        unit = arrays.numpy_type(self.dtype if self.dtype and "f" in self.dtype else "f64")
        if name is None:
            seen = printed.compare_text("stdout", (ours.stdout, theirs.stdout), unit, found)
            if not seen and not ours.files:
                raise Mismatch("no output", "the command printed nothing, and wrote no array to $OUT")
            return
        paths, extension = (ours.files[name], theirs.files[name]), suffix(name)
        raw = next((dtype for dtype in DTYPES if dtype == extension), self.dtype)
        if extension == "npy":
            arrays.compare_npy(name, paths, self.dtype, found)
        elif extension == "npz":
            arrays.compare_npz(name, paths, self.dtype, found)
        elif raw and extension not in TEXTS:
            arrays.compare_raw(name, paths, (ours.big_endian, theirs.big_endian), raw, found)
        elif not printed.compare_text(name, paths, unit, found):
            raise Mismatch("no output", f"{name} is empty")


def _needs_dtype(name: str) -> str:
    return (
        f"`{name}` does not say what it holds; add `dtype`, or end its name in .npy, .txt, .f32 or the like"
    )


def _finding(found: "Differences", mismatches: list[Mismatch], *, is_reference: bool) -> Finding:
    metrics: Metrics = {"elements": found.elements}
    if not is_reference:
        metrics |= {"differing": found.differing, "beyond_tolerance": found.beyond}
        for measure in _MEASURES:
            diff = found.largest.get(measure)
            metrics[f"max_{measure}"] = diff.size if diff else 0.0
            if diff:
                metrics[f"max_{measure}_at"] = diff.where
    if found.other_nans:
        metrics["other_nans"] = found.other_nans
    if not mismatches and not found.beyond:
        notes = ["this cell is the reference"] if is_reference else []
        if not found.elements:
            notes.append("the output holds no numbers, so only its text was compared")
        return Finding(outcome="passed", metrics=metrics, notes=tuple(notes))

    lines = [str(mismatch) for mismatch in mismatches[:10]]
    lines += [f"{cause}: {diff}" for cause, diff in found.first.items() if diff is not found.numbers_differ]
    if found.beyond:
        count = f"{found.beyond:,} of {found.elements:,} elements differ"
        count += "" if found.is_exact else " by more than the tolerance"
        if diff := found.largest.get("ulp"):
            count += f"; the largest error is {found.largest['abs'].size:.3g}, or {diff.size:.6g} ULP"
        lines.append(count)
    if diff := found.numbers_differ:
        lines.append(f"first: {diff}")
    lines += [f"largest {_MEASURES[m]} error, {diff.size:.6g}: {diff}" for m, diff in found.largest.items()]
    return Finding(
        outcome="failed",
        reason=lines[0],
        excerpt="\n".join(lines),
        cause=", ".join(sorted({mismatch.cause for mismatch in mismatches} | found.first.keys())),
        metrics=metrics,
    )
