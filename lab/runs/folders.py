"""Make and find run folders, and keep in them what a replay needs."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from lab.cache.store import Cache
from lab.config.places import cache_root
from lab.errors import LabError, UsageError
from lab.results import folder as results_folder
from lab.results.folder import RESULTS, Run
from lab.results.migration import upgrade_spec
from lab.runs import index
from lab.sources import archive
from lab.sources.fetch import Fetcher
from lab.sources.inputs import Inputs
from lab.spec.model import SPEC_FILE, RunSpec
from lab.system import locks
from lab.system.digests import digest, file_digest
from lab.system.files import link_or_copy, remove_tree

HANDLES_FILE = "hosts.json"
PARTS = ("logs", "out", "inputs", SPEC_FILE, RESULTS)


@contextmanager
def held(folder: Path) -> Iterator[Path]:
    """Keep other runs out of the folder."""
    with locks.attempt(folder / ".lock") as is_ours:
        if not is_ours:
            raise UsageError(
                f"another run is writing to {folder}", hint="Wait for it, or choose another --out."
            )
        yield folder


def is_running(folder: Path) -> bool:
    with suppress(OSError):  # It may be another user's.
        return locks.is_held(folder / ".lock", 3 * locks.HEARTBEAT + 60, time.time())
    return False


def check_out_folder(out: Path) -> None:
    """Raise UsageError unless `out` is free or holds an earlier run, which would be replaced."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out: {out} is a file; name a folder")
    if (out / RESULTS).exists():
        try:
            results_folder.read(out)
            return
        except UsageError:
            pass
    if taken := [name for name in (*PARTS, HANDLES_FILE) if os.path.lexists(out / name)]:
        raise UsageError(f"--out: {out} is no run's folder, and already has `{taken[0]}`; choose another")


@contextmanager
def new_folder(name: str, out: Path | None, *, latest: bool = True) -> Iterator[Path]:
    folder = out or index.new_place(name)
    check_out_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with held(folder):
        # results.json stays until the new one replaces it, so that a kill here still leaves a run's folder.
        for part in ("logs", "out", "inputs"):
            remove_tree(folder / part)
        for part in (SPEC_FILE, HANDLES_FILE):
            (folder / part).unlink(missing_ok=True)
        index.register(folder, is_latest=latest)
        yield folder.absolute()


def open_run(reference: str | Path | None = None) -> Run:
    """A run's id, folder, results.json or bundle; the latest run for None."""
    if reference is None:
        if not index.latest().exists():
            raise UsageError("there is no run yet", hint="Start one with `lab run`, or name a run's folder.")
        return results_folder.read(index.latest().resolve())
    path = Path(reference)
    if not path.exists() and str(reference).isalnum():
        if not (known := index.folder_of(str(reference))):
            raise UsageError(
                f"there is no run or folder `{reference}`", hint="`lab runs` lists the runs' ids."
            )
        path = known
    if not path.is_file():
        return results_folder.read(path)
    if archive.is_archive(path):
        return replace(results_folder.read(_unpacked(path)), bundle=path)
    return results_folder.read(path.parent, path.name)


def _unpacked(bundle: Path) -> Path:
    def make(folder: Path) -> None:
        try:
            archive.unpack(bundle, folder, links=False)
        except archive.BadArchive as error:
            raise UsageError(f"{bundle} is not a sound bundle: {error}", hint="Get the file again.") from None
        if not (folder / "run" / RESULTS).is_file():
            raise UsageError(f"{bundle} is not a bundle: it holds no run", hint="`lab bundle` makes one.")

    with Cache(cache_root()) as cache:
        return cache.entry("bundles", file_digest(bundle), make) / "run"


def keep_spec(spec: RunSpec, folder: Path, inputs: Inputs) -> None:
    """Store `spec` and its inputs in `folder`, so that the run replays without the cache or scenario."""
    (folder / "inputs").mkdir(exist_ok=True)
    for sha256 in spec.files:
        link_or_copy(inputs.find(sha256) or inputs.verified(sha256), folder / "inputs" / sha256)
    (folder / f".{SPEC_FILE}").write_text(spec.model_dump_json(by_alias=True), encoding="utf-8")
    (folder / f".{SPEC_FILE}").replace(folder / SPEC_FILE)
    if spec.folder:
        with inputs.cache.scratch() as note:
            (note / "home").write_bytes(bytes(spec.folder))
            inputs.cache.store("derived", _home_key(folder, spec), note)


def scenario_folder(run: Run, spec: RunSpec, cache: Cache) -> Path | None:
    """Return where the run's scenario was, if this machine made the run.

    It is noted in the cache, so that a stranger's run can't name a folder of the user's.
    """
    note = cache.find("derived", _home_key(run.folder, spec))
    return Path(os.fsdecode((note / "home").read_bytes())) if note else None


def _home_key(folder: Path, spec: RunSpec) -> str:
    written = (folder / SPEC_FILE).stat()
    return digest("scenario folder", spec.digest, written.st_ino, written.st_mtime_ns)


def read_spec(run: Run) -> RunSpec:
    path = run.file(SPEC_FILE)
    if path is None:
        raise UsageError(
            f"{run.folder} has no {SPEC_FILE}, so it can't be replayed", hint="Run the scenario again."
        )
    try:
        stored = json.loads(path.read_bytes())
        with suppress(LookupError, TypeError, AttributeError):  # Validation says what is damaged.
            upgrade_spec(stored)
        spec = RunSpec.model_validate(stored)
        for side_spec in spec.sides:
            side_spec.scenario  # noqa: B018
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            f"{path} can't be read: {'.'.join(map(str, first['loc']))}: {first['msg']}",
            hint="If a later release of the lab wrote it, upgrade archlab.",
        ) from None
    except ValueError as error:
        raise UsageError(f"{path} can't be read: {error}", hint="Get the run again.") from None
    return spec


def restore_inputs(run: Run, spec: RunSpec, fetcher: Fetcher) -> None:
    """Put the run's inputs into the cache, from its own folder or from where they once came."""
    inputs = fetcher.inputs
    for sha256 in spec.files:
        file = None if inputs.find(sha256) else run.file(f"inputs/{sha256}")
        if file and inputs.add(file) != sha256:
            raise LabError(f"{file} is damaged: its sha256 is not its name", hint="Get the run again.")
    for name, source in (item for side_spec in spec.sides for item in side_spec.sources.items()):
        if not inputs.find(source.sha256):
            fetcher.refetch(name, source)
        if not all(map(inputs.find, source.contents)):
            raise LabError(f"the run has lost some files of `{name}`", hint="Get the run again.")
