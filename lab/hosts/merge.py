"""Make one run of the shards of a scenario, or of runs that tested it on different targets."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from lab.errors import UsageError
from lab.hosts.gather import AnyRecord, RecordMerger, unlike
from lab.hosts.shards import Shard
from lab.plan.planner import make_plan
from lab.results.caveats import caveats
from lab.results.folder import Run
from lab.results.model import Installed, Results, TargetResult
from lab.results.patterns import series
from lab.results.recorder import Recorder
from lab.runs import folders
from lab.spec.model import SPEC_FILE, RunSpec
from lab.system.files import link_or_copy
from lab.targets.choose import choose
from lab.targets.model import Observed

_MUST_AGREE: dict[str, Callable[[Results], object]] = {
    "are of different scenarios": lambda r: r.scenario.name,
    "tested different commits": lambda r: [(s.name, s.side, s.commit) for s in r.sources if s.commit],
    "tested different pull requests": lambda r: (
        [(p.base, p.head) for p in r.change.pulls] if r.change else []
    ),
    "have different seeds": lambda r: r.seed,
    "differ in the scenario's text, its sources or its change": lambda r: r.scenario.digest,
    "differ in --fail-on": lambda r: r.fail_on,
    "were divided differently: their targets, checks, axes, image or --times differ": lambda r: r.shard_plan,
}

_SELECTING_OPTIONS = {
    "checks": "--check",
    "cases": "--case",
    "skipped_cases": "--skip-case",
    "side": "--side",
    "axes": "--set",
    "instruments": "--instrument",
}


def merge(parts: Sequence[Run], out: str | Path | None = None) -> Run:
    """Merge `parts` into a new run. Runs that don't match raise UsageError; a missing shard is a problem."""
    out = None if out is None else Path(out)
    parts = list({(part.folder.resolve(), part.results.shard): part for part in parts}.values())
    if out is not None and any(out.resolve() == part.folder.resolve() for part in parts):
        raise UsageError("--out: that is one of the runs to be merged; name another folder")
    parts = _by_shard(parts)
    # One that could not get its sources knows only its scenario's name.
    planned = [part for part in parts if part.results.scenario.digest]
    _refuse_different(parts, planned)
    _refuse_unlike_cpus(parts)
    spec = _spec(planned)
    first = (planned or parts)[0].results
    with folders.new_folder(first.scenario.name.replace("/", "-"), out) as folder:
        recorder = Recorder(Run(folder, _merged_header(first, [part.results for part in parts])))
        if spec:
            _keep_spec(spec, planned, folder)
            _arrange(recorder, spec, first)
        merger = RecordMerger(recorder)
        for part in parts:
            _collect(part, first, merger)
        recorder.extend("problems", _gaps(parts))
        recorder.extend("notes", [*_unlike_images(recorder.results), *caveats(recorder.results)])
        return recorder.finish()


def _by_shard(parts: list[Run]) -> list[Run]:
    shards = [Shard.parse(part.results.shard) if part.results.shard else None for part in parts]
    for part, shard in zip(parts, shards, strict=True):
        if (shard and shard.count) != (shards[0] and shards[0].count):
            a, b = (f"shard {one}" if one else "no shard" for one in (shards[0], shard))
            raise UsageError(f"can't merge: {parts[0].folder} is {a}, and {part.folder} is {b}")
        if shard and shards.count(shard) > 1:
            twins = [str(p.folder) for p, other in zip(parts, shards, strict=True) if other == shard]
            raise UsageError(f"can't merge: {series(twins)} are all shard {shard}", hint="Name one of them.")
    return sorted(parts, key=lambda part: Shard.parse(part.results.shard or "1/1").index)


def _refuse_different(parts: Sequence[Run], planned: Sequence[Run]) -> None:
    for number, (words, fact) in enumerate(_MUST_AGREE.items()):
        among = planned if number else parts
        for other in among[1:]:
            if fact(other.results) != fact(among[0].results):
                raise UsageError(f"can't merge: {among[0].folder} and {other.folder} {words}")


def _refuse_unlike_cpus(parts: Sequence[Run]) -> None:
    seen: dict[str, tuple[Run, TargetResult]] = {}
    for part in parts:
        for name, target in part.results.targets.items():
            if target.observed and not target.error:
                first, known = seen.setdefault(name, (part, target))
                if difference := unlike(known, target):
                    raise UsageError(
                        f"can't merge: {name} is not the same CPU in {first.folder} and {part.folder}: "
                        f"{difference}",
                        hint="Use machines of one kind, or a target that all emulate, such as x86_64/v3.",
                    )


def _spec(planned: Sequence[Run]) -> RunSpec | None:
    """Return the runs' common run spec, with the targets of them all."""
    specs = [(part, folders.read_spec(part)) for part in planned if part.file(SPEC_FILE)]
    if not specs:
        return None
    first, spec = specs[0]
    for part, other in specs:
        for field, value in spec.selection:
            if field != "targets" and getattr(other.selection, field) != value:
                option = _SELECTING_OPTIONS[field]
                raise UsageError(f"can't merge: {first.folder} and {part.folder} differ in {option}")
    targets = tuple(dict.fromkeys(name for _, other in specs for name in other.selection.targets))
    table = {name: row for _, other in specs for name, row in other.table.items()}
    selection = spec.selection.model_copy(update={"targets": targets})
    installed = _installed([part.results for part in planned])
    return spec.model_copy(update={"selection": selection, "table": table, "installed": installed})


def _keep_spec(spec: RunSpec, planned: Sequence[Run], folder: Path) -> None:
    (folder / "inputs").mkdir()
    for sha256 in spec.files:
        if file := next(filter(None, (part.file(f"inputs/{sha256}") for part in planned)), None):
            link_or_copy(file, folder / "inputs" / sha256)
    (folder / SPEC_FILE).write_text(spec.model_dump_json(by_alias=True), encoding="utf-8")


def _merged_header(first: Results, parts: Sequence[Results]) -> Results:
    spans = [(datetime.fromisoformat(r.started).timestamp(), r.seconds) for r in parts if r.started]
    command = list(first.command)
    for position, word in reversed(list(enumerate(command))):
        if word.partition("=")[0] == "--shard":
            del command[position : position + (1 if "=" in word else 2)]
    return replace(
        first,
        command=tuple(command),
        started=min(part.started for part in parts),
        seconds=max(start + length for start, length in spans) - min(spans)[0] if spans else 0,
        shard=None,
        shard_plan=None,
        targets={},
        builds=(),
        checks=(),
        unfinished=tuple(one for part in parts for one in part.unfinished),
        installed=_installed(parts),
        problems=(),
        notes=(),
    )


def _installed(parts: Sequence[Results]) -> tuple[Installed, ...]:
    return tuple({(one.package, one.arch): one for part in parts for one in part.installed}.values())


def _arrange(recorder: Recorder, spec: RunSpec, first: Results) -> None:
    """Order the records as a run on one machine would."""
    machine = Observed(arch=first.host.arch)
    plan = make_plan(spec, partial(choose, table=spec.table, machine=machine), machine.arch)
    recorder.arrange(plan.builds, plan.checks)


def _collect(part: Run, first: Results, merger: RecordMerger) -> None:
    results, recorder = part.results, merger.recorder
    host = results.host.name if results.host.name != first.host.name else None
    records: list[AnyRecord] = [*results.builds, *results.checks]
    merger.add((replace(record, host=record.host or host) for record in records), part.folder)
    merger.add_targets({name: replace(t, host=t.host or host) for name, t in results.targets.items()})
    recorder.extend("images", results.images)
    recorder.extend("problems", results.problems)
    recorder.add_coverage(results.coverage, results.diffs)
    # These describe one part, and may be untrue of the whole.
    own = set(caveats(results))
    recorder.extend("notes", (note for note in results.notes if note not in own))
    if results.lab_version != first.lab_version:
        recorder.extend("notes", [f"It was run by lab {first.lab_version} and lab {results.lab_version}."])


def _gaps(parts: Sequence[Run]) -> Iterator[str]:
    shards = [Shard.parse(part.results.shard) for part in parts if part.results.shard]
    count = shards[0].count if shards else 0
    if missing := sorted(set(range(1, count + 1)) - {shard.index for shard in shards}):
        listed = series(f"{index}/{count}" for index in missing)
        yield f"shard {listed} is missing" if len(missing) == 1 else f"shards {listed} are missing"
    for part in parts:
        if part.results.result == "interrupted":
            name = f"shard {part.results.shard}" if part.results.shard else f"the run {part.folder.name}"
            yield f"{name} was stopped before its end"


def _unlike_images(results: Results) -> Iterator[str]:
    installed = {(image.name, *package) for image in results.images for package in image.packages.items()}
    versions = Counter((image, package) for image, package, _ in installed)
    if odd := sorted({package for (_, package), count in versions.items() if count > 1}):
        yield f"The merged runs' images have different versions of {series(odd)}."
