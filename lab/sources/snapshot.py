"""A folder of the user's as an archive. The folder is only ever read."""

import os
import stat
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from shutil import which

from lab.cache.store import Cache
from lab.errors import LabError
from lab.sources import archive
from lab.sources.inputs import Inputs
from lab.sources.parts import divided, sizes
from lab.sources.times import record_order
from lab.system import process
from lab.system.digests import digest
from lab.system.text import plural

# Reading a stranger's checkout must not run a program that its configuration names.
GIT = ("git", "-c", "core.fsmonitor=false", "--no-optional-locks")
# A file can change twice within one tick of a file system's clock.
_TICK_NS = 2_000_000_000


@dataclass(frozen=True)
class Snapshot:
    """The sums of a folder's archives and of its files' order, and the files in it that may be private."""

    sums: tuple[str, ...]
    order: str | None
    untracked: tuple[str, ...]
    ignored: tuple[str, ...]
    left_behind: tuple[str, ...] = ()


def snapshot(folder: Path, inputs: Inputs, left_out: Path | None = None, own: str | None = None) -> Snapshot:
    """Archive `folder`, in which `own` is the project's. Files are read again only if one has changed."""
    names = sorted(_without_runs(folder, list(_listing(folder, inputs.cache.root))))
    tracked = set(_git_files(folder, "--recurse-submodules"))
    if own and tracked:
        # The repository may be a home folder, with much in it that git was never meant to see.
        known = {os.path.dirname(name) for name in tracked} - {""}
        names = [n for n in names if n in tracked or n.startswith(f"{own}/") or os.path.dirname(n) in known]
    if left_out and left_out.is_relative_to(folder):
        unwanted = str(left_out.relative_to(folder))
        names = [name for name in names if name != unwanted]
    found = {name: os.lstat(f"{folder}/{name}") for name in names}
    times = {name: status.st_mtime_ns for name, status in found.items()}
    order = record_order(times, tracked - set(_git_files(folder, "--modified")), inputs)
    sums = tuple(
        _packed(folder, {name: found[name] for name in part}, inputs) for part in divided(sizes(found))
    )
    files = [name for name in names if name not in tracked and not _is_folder(folder / name)]
    if tracked or _known_to_git(folder):
        left_behind = _git_files(folder, "--others", "--ignored", "--exclude-standard", "--directory")
        return Snapshot(sums, order, tuple(files), (), tuple(left_behind))
    return Snapshot(sums, order, (), _ignored(folder, files, inputs.cache))


def _packed(folder: Path, files: Mapping[str, os.stat_result], inputs: Inputs) -> str:
    """Return the sum of an archive of `files`, which is made again only if one of them has changed."""
    state = [(name, one.st_size, one.st_mtime_ns, one.st_ctime_ns, one.st_ino) for name, one in files.items()]
    about = f"{plural(len(files), 'file')} of {folder}"
    if all(time.time_ns() - one.st_ctime_ns > _TICK_NS for one in files.values()):
        return inputs.derive(
            digest(str(folder), state), lambda file: archive.pack(folder, files, file), about
        )
    with inputs.cache.scratch() as work:
        archive.pack(folder, files, work / "tree.tar")
        return inputs.add(work / "tree.tar", about)


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


def _ignored(folder: Path, files: list[str], cache: Cache) -> tuple[str, ...]:
    """Return those `files` of a folder outside git that a .gitignore in it names.

    They stay in the archive, since a release ships files that its repository ignores, such as `configure`.
    """
    if folder.is_relative_to(cache.root) or not any(Path(name).name == ".gitignore" for name in files):
        return ()
    with cache.scratch() as repository:
        process.run([*GIT, "init", "-q", "--bare", "--template=", repository])
        command = [*GIT, "--git-dir", str(repository), "--work-tree", str(folder), "check-ignore"]
        asked = b"\0".join(os.fsencode(f"./{name}") for name in files)
        found = process.run([*command, "--no-index", "-z", "--stdin"], cwd=folder, stdin=asked, check=False)
    if found.status > 1:
        raise LabError(f"can't tell which files of {folder} are ignored: {found.complaint}")
    return tuple(os.fsdecode(name).removeprefix("./") for name in found.stdout.split(b"\0") if name)


def head_commit(folder: Path) -> str | None:
    """The commit that the folder is a checkout of, marked if it has been edited since."""
    if not (folder / ".git").exists() or not which("git"):
        return None
    head = process.run([*GIT, "rev-parse", "-q", "--verify", "HEAD"], cwd=folder, check=False).text
    edited = head and process.run([*GIT, "status", "--porcelain"], cwd=folder, check=False).text
    return f"{head}-dirty" if edited else head or None


def _listing(folder: Path, cache: Path) -> Iterator[str]:
    for name in _known_to_git(folder) or _children(folder):
        path = folder / name
        try:
            mode = path.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue  # Deleted, and not yet committed.
        if stat.S_ISDIR(mode):
            if path != cache:
                yield from [f"{name.rstrip('/')}/{below}" for below in _listing_below(path, cache)] or [name]
        # The folder may itself be a checkout in the cache.
        elif not f"{path}/".startswith(f"{cache}/") or folder.is_relative_to(cache):
            yield name


def _listing_below(folder: Path, cache: Path) -> Iterator[str]:
    """List a folder: by its own ignore rules if it is a submodule, and else whole."""
    if (folder / ".git").exists():
        yield from _listing(folder, cache)
        return
    for name in _children(folder):
        path = folder / name
        if path.is_symlink() or not path.is_dir():
            yield name
        elif path != cache:
            yield from [f"{name}/{below}" for below in _listing_below(path, cache)] or [name]


def _children(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if name != ".git"]


def _known_to_git(folder: Path) -> list[str]:
    """Tracked and unignored files. Nothing for a folder outside git, or one that is ignored as a whole."""
    return _git_files(folder, "-co", "--exclude-standard")


def _git_files(folder: Path, *options: str) -> list[str]:
    if not which("git") or not any((above / ".git").exists() for above in (folder, *folder.parents)):
        return []
    listing = process.run([*GIT, "ls-files", "-z", *options], cwd=folder, check=False)
    return [os.fsdecode(name) for name in dict.fromkeys(listing.stdout.split(b"\0")) if name]


def _without_runs(folder: Path, names: list[str]) -> list[str]:
    """Leave out run folders, or with `path: .` each run would change the source of the next."""
    marked = (name.removesuffix("recipe.json") for name in names if name.endswith("/recipe.json"))
    runs = tuple(run for run in marked if (folder / run / "results.json").exists())
    return [name for name in names if not name.startswith(runs)]


def has_tracked_files(folder: Path) -> bool:
    return bool(_git_files(folder))
