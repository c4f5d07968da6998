"""The runs that this machine knows, by short ids. Each is a folder in the cache's `runs`, or a link there."""

import time
from pathlib import Path
from secrets import token_hex

from lab.config.places import cache_root
from lab.errors import UsageError
from lab.results.folder import RESULTS
from lab.system.digests import digest

_LATEST = "latest"


def latest() -> Path:
    return cache_root() / "runs" / _LATEST


def new_place(name: str) -> Path:
    return latest().with_name(f"{time.strftime('%Y%m%d-%H%M%S')}-{name}-{token_hex(3)}")


def register(folder: Path, *, is_latest: bool) -> None:
    """Make the run in `folder` known. A folder of the user's keeps its id when its run is replaced."""
    folder, runs = folder.resolve(), latest().parent
    runs.mkdir(exist_ok=True)
    names = [_LATEST] * is_latest + [f"out-{digest(str(folder))[:6]}"] * (folder.parent != runs.resolve())
    for name in names:
        (link := runs / f".{token_hex(4)}").symlink_to(folder)
        link.replace(runs / name)


def known_runs() -> list[tuple[str, Path]]:
    """Return each run's id and folder, newest first."""
    places = (path for path in latest().parent.glob("[!.]*-*") if (path / RESULTS).is_file())
    ordered = sorted(places, key=lambda path: -(path / RESULTS).stat().st_mtime_ns)
    return [(path.name.rpartition("-")[2], path.resolve()) for path in ordered]


def folder_of(id: str) -> Path | None:
    found = [folder for its_id, folder in known_runs() if its_id.startswith(id.lower())]
    if found[1:]:
        raise UsageError(f"several runs' ids start with {id}", hint=f"Name one: {' '.join(map(str, found))}")
    return found[0] if found else None
