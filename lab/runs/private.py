"""Take untracked and ignored files out of a run that is to be handed on."""

import json
import tarfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lab.results.folder import Run
from lab.results.model import Results
from lab.results.patterns import series
from lab.runs.folders import read_spec
from lab.sources.pinned import Pinned, storable, veiled
from lab.spec.model import RunSpec
from lab.system.digests import file_digest


@dataclass(frozen=True)
class Shareable:
    """A run's spec, results and input files, without the files that its user has not agreed to share."""

    spec: RunSpec
    results: Results
    inputs: dict[str, Path]
    """By their sums. One that the run has lost is absent."""
    withheld: tuple[str, ...]

    @property
    def notice(self) -> str | None:
        if not self.withheld:
            return None
        return (
            f"Leaving out of the bundle what is ignored, untracked or in another folder: "
            f"{series(self.withheld)}. "
            "If a replay needs such a file, add it with --include GLOB."
        )


def shareable(run: Run, include: Sequence[str], scratch: Path) -> Shareable:
    """Return what may be shared of `run`. `include` are globs for the files that its user agrees to."""
    spec = read_spec(run)
    inputs = {sha256: file for sha256 in spec.files if (file := run.file(f"inputs/{sha256}"))}
    private: dict[str, set[str]] = {}
    # With --base, one side is a commit of the same repository.
    folders = {name: one.folder for side in spec.sides for name, one in side.sources.items() if one.is_local}
    listed = {
        (name, source): {*source.untracked, *source.ignored, *_outside(folders.get(name), source, inputs)}
        for side in spec.sides
        for name, source in side.sources.items()
    }
    for (name, _), files in listed.items():
        private.setdefault(name, set()).update(file for file in files if not _is_included(file, include))

    def without(sha256: str, files: Collection[str]) -> str:
        if sha256 not in inputs:
            return sha256
        copy = scratch / "copy"
        (_filter_archive if tarfile.is_tarfile(inputs[sha256]) else _filter_order)(
            inputs[sha256], copy, files
        )
        new_sum = file_digest(copy)
        inputs[new_sum] = copy.rename(scratch / new_sum)
        return new_sum

    def cleaned(name: str, source: Pinned) -> Pinned:
        if not (files := private[name]):
            return source
        # Base's commit has no untracked files, but `both` may have given it some of the working tree.
        own = files & listed[name, source]
        changes = {
            "sha256": without(source.sha256, own) if own else source.sha256,
            "parts": tuple(without(sha256, own) if own else sha256 for sha256 in source.parts),
            "order": source.order and without(source.order, own),
            "edits": tuple(without(sha256, files) for sha256 in source.edits),
            "untracked": tuple(file for file in source.untracked if file not in own),
            "ignored": tuple(file for file in source.ignored if file not in own),
            "withheld": (*source.withheld, *sorted({_as_listed(file, folders.get(name)) for file in own})),
        }
        return source.model_copy(update=changes)

    sides = tuple(
        one.model_copy(update={"sources": {name: cleaned(name, s) for name, s in one.sources.items()}})
        for one in spec.sides
    )
    spec = spec.model_copy(update={"sides": sides})
    withheld = tuple(sorted(set().union(*private.values())))
    kept = {sha256: file for sha256, file in inputs.items() if sha256 in spec.files}
    return Shareable(spec, _without_text(run.results, private), kept, withheld)


def _outside(folder: str | None, source: Pinned, inputs: dict[str, Path]) -> list[str]:
    """Return the files of a user's repository that lie outside the folder that was tested."""
    names: list[str] = []
    for sha256 in (source.sha256, *source.parts) if folder else ():
        if sha256 in inputs:
            with tarfile.open(inputs[sha256], encoding="utf-8") as archive:
                names += (storable(one.name.removeprefix("tree/")) for one in archive if not one.isdir())
    return [name for name in names if not name.startswith(f"{folder}/")]


def _as_listed(file: str, folder: str | None) -> str:
    return veiled(file) if folder and not file.startswith(f"{folder}/") else file


def _is_included(file: str, globs: Sequence[str]) -> bool:
    plain = (glob.removeprefix("./").rstrip("/") for glob in globs)
    return any(file == glob or fnmatchcase(file, glob) or fnmatchcase(file, f"{glob}/*") for glob in plain)


def _filter_archive(archive: Path, copy: Path, files: Collection[str]) -> None:
    with (
        tarfile.open(archive, encoding="utf-8") as source,
        tarfile.open(copy, "w", format=tarfile.GNU_FORMAT, encoding="utf-8") as kept,
    ):
        for member in source:
            if storable(member.name.removeprefix("tree/")) not in files:
                kept.addfile(member, source.extractfile(member) if member.isfile() else None)


def _filter_order(order: Path, copy: Path, files: Collection[str]) -> None:
    ranks = json.loads(order.read_bytes())
    copy.write_text(json.dumps({name: rank for name, rank in ranks.items() if storable(name) not in files}))


def _without_text(results: Results, private: dict[str, set[str]]) -> Results:
    """Remove the text that coverage keeps of each changed file in `private`."""
    diffs = (
        replace(diff, hunks="") if diff.file in private.get(diff.source, ()) else diff
        for diff in results.diffs
    )
    return replace(results, diffs=tuple(diffs))
