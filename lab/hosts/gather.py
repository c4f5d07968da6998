"""Put records that were made in several folders into one run, with their files."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from lab.execute.log import file_name
from lab.results.conclusion import standing
from lab.results.key import RecordKey
from lab.results.model import BuildResult, CheckResult, Outcome, TargetResult
from lab.results.patterns import series
from lab.results.recorder import Recorder
from lab.system.files import link_or_copy, remove_tree, walk
from lab.targets.model import unequal_lengths

AnyRecord = BuildResult | CheckResult

_WEIGHT: dict[Outcome, int] = {
    "skipped": 0,
    "passed": 1,
    "xfailed": 2,
    "error": 3,
    "blocked": 4,
    "xpassed": 5,
    "failed": 6,
}


class RecordMerger:
    """Adds records to one run. Of two for the same cell, it keeps the worse, with that one's other side."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._ranks: dict[object, list[int]] = {}
        self._checks = {RecordKey.of(check) for check in recorder.results.checks}
        self._targets = dict(recorder.results.targets)
        self._lock = threading.Lock()

    def add(self, records: Iterable[AnyRecord], source: Path | None) -> list[AnyRecord]:
        """Add `records`, with their files from the folder `source`, and return those that were kept."""
        groups: dict[object, list[AnyRecord]] = defaultdict(list)
        for record in records:
            groups[type(record), RecordKey.of(record).unsided].append(record)
        with self._lock:
            taken = [record for key, sides in groups.items() for record in self._choose(key, sides)]
            if source:
                for record in taken:
                    _copy_files(record, source, self.recorder.folder)
            self._checks.update(RecordKey.of(record) for record in taken if isinstance(record, CheckResult))
            self.recorder.add(taken)
        return taken

    def _choose(self, key: object, sides: Sequence[AnyRecord]) -> Sequence[AnyRecord]:
        if all(map(is_reference, sides)):
            return [record for record in sides if RecordKey.of(record) not in self._checks]
        rank = [_WEIGHT[record.outcome] for record in sorted(sides, key=lambda r: r.side != "patched")]
        rank.insert(0, any(standing(record) == "broke" for record in sides))
        if rank <= self._ranks.get(key, []):
            return ()
        self._ranks[key] = rank
        return sides

    def add_targets(self, targets: Mapping[str, TargetResult]) -> dict[str, str]:
        """Add `targets`. Return the difference for each name that the run already has as another CPU."""
        clashes = {}
        with self._lock:
            for name, target in targets.items():
                known = self._targets.get(name)
                if known and (difference := unlike(known, target)):
                    clashes[name] = difference
                elif known is None or _completeness(target) > _completeness(known):
                    self._targets[name] = target
            self.recorder.set(targets=dict(self._targets))
        return clashes


def is_reference(record: AnyRecord) -> bool:
    return isinstance(record, CheckResult) and record.reference_only


def _completeness(target: TargetResult) -> tuple[bool, bool]:
    return bool(target.observed and not target.error), bool(target.error)


def unlike(one: TargetResult, other: TargetResult) -> str | None:
    """Describe how two probed CPUs differ. None if they don't, or if either was not probed."""
    a, b = one.observed, other.observed
    if a is None or b is None or one.error or other.error:
        return None
    if one.emulated != other.emulated:
        return "one is emulated, and the other real"
    odd = sorted(set(a.features) ^ set(b.features))
    odd += [f"{name} length" for name in unequal_lengths(a, b)] + ["page size"] * (a.page_size != b.page_size)
    if not one.emulated and (a.model, a.part) != (b.model, b.part):
        odd.append(f"model ({a.model or a.part}, {b.model or b.part})")
    return f"they differ in {series(odd)}" if odd else None


def _names(record: AnyRecord) -> Iterator[str]:
    """The files and folders that may belong to a record, those of its other tries included."""
    stem = f"{'builds' if isinstance(record, BuildResult) else 'checks'}/{file_name(RecordKey.of(record))}"
    stems = [stem, *(f"{stem}.try{number}" for number in range(2, len(record.attempts) + 1))]
    # A blocked check points to its build's log, and that comes with the build.
    if record.log and record.log.startswith(f"logs/{stem}"):
        stems.append(record.log.removeprefix("logs/").removesuffix(".log"))
    for one in dict.fromkeys(stems):
        yield from (f"logs/{one}.log", f"out/{one}", f"out/{one}.lab")


def files_of(record: AnyRecord, folder: Path) -> Iterator[str]:
    """Yield the record's regular files, relative to the run's `folder`. Links are not followed."""
    root = folder.resolve()
    for name in _names(record):
        path = root / name
        if not path.exists() or path.resolve() != path:
            continue
        if path.is_dir():
            found = (Path(entry.path) for entry in walk(path) if entry.is_file(follow_symlinks=False))
            yield from (file.relative_to(root).as_posix() for file in found)
        elif path.is_file():
            yield name


def _copy_files(record: AnyRecord, source: Path, destination: Path) -> None:
    for name in _names(record):
        if name.startswith("out/") and ".." not in name.split("/"):
            remove_tree(destination / name)
    for name in files_of(record, source):
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(source / name, destination / name)
