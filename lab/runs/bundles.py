"""Pack a run's folder into one file."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from lab.results import folder as results_folder
from lab.results.folder import RESULTS, Run
from lab.runs.private import Shareable
from lab.spec.model import SPEC_FILE
from lab.system.files import walk


def pack(shared: Shareable, folder: Path, destination: Path, *, thin: bool = False) -> None:
    """Write the bundle, with the logs and `$OUT` in `folder`. A thin one lacks what a replay can download."""
    sources = [source for side_spec in shared.spec.sides for source in side_spec.sources.values()]
    needed = {source.sha256 for source in sources if not source.place}
    left_out = {source.sha256 for source in sources if thin and source.sha256 not in needed}
    files = {path.relative_to(folder).as_posix(): path for path in _logs_and_out(folder)}
    files |= {f"inputs/{name}": file for name, file in sorted(shared.inputs.items()) if name not in left_out}
    partial = destination.with_name(f".{destination.name}.partial")
    try:
        with TemporaryDirectory() as work, tarfile.open(partial, "w:gz", compresslevel=3) as tar:
            results_folder.write(Run(Path(work), shared.results))
            Path(work, SPEC_FILE).write_text(shared.spec.model_dump_json(by_alias=True), encoding="utf-8")
            for name, path in (files | {name: Path(work, name) for name in (SPEC_FILE, RESULTS)}).items():
                info = tarfile.TarInfo(f"run/{name}")
                info.size, info.mtime = path.stat().st_size, int(path.stat().st_mtime)
                with path.open("rb") as file:
                    tar.addfile(info, file)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def _logs_and_out(folder: Path) -> Iterator[Path]:
    for part in (folder / "logs", folder / "out"):
        if part.is_dir() and not part.is_symlink():
            yield from (Path(entry.path) for entry in walk(part) if entry.is_file(follow_symlinks=False))
