"""Pack a run's folder into one file."""

import tarfile
from collections.abc import Iterator
from pathlib import Path

from lab.results.folder import Run
from lab.runs.folders import PARTS, read_spec
from lab.system.files import walk


def pack(run: Run, destination: Path, *, thin: bool = False) -> None:
    """Write the bundle. A thin one leaves out the sources that a replay can download."""
    sources = [s for v in read_spec(run).sides for s in v.sources.values()] if thin else []
    needed = {source.sha256 for source in sources if not source.place}
    left_out = {f"inputs/{source.sha256}" for source in sources if source.sha256 not in needed}
    partial = destination.with_name(f".{destination.name}.partial")
    try:
        with tarfile.open(partial, "w:gz", compresslevel=3) as tar:
            for path in _files(run.folder):
                if (name := path.relative_to(run.folder).as_posix()) not in left_out:
                    info = tarfile.TarInfo(f"run/{name}")
                    info.size, info.mtime = path.stat().st_size, int(path.stat().st_mtime)
                    with path.open("rb") as file:
                        tar.addfile(info, file)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def _files(folder: Path) -> Iterator[Path]:
    for part in (folder / name for name in PARTS if not (folder / name).is_symlink()):
        if part.is_dir():
            yield from (Path(entry.path) for entry in walk(part) if entry.is_file(follow_symlinks=False))
        elif part.is_file():
            yield part
