"""A revision of the user's own git repository, as a folder in the cache. The repository is only ever read."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from shutil import which
from urllib.parse import urljoin

from lab.cache.store import Cache
from lab.errors import LabError, UsageError
from lab.sources.checkout import Checkout, in_parts
from lab.sources.inputs import Inputs
from lab.sources.parts import offer
from lab.sources.snapshot import GIT
from lab.system import process
from lab.system.digests import digest


def top_of(folder: Path) -> Path | None:
    """Return the top of the working tree that `folder` is in."""
    top = _ask(folder, "rev-parse", "--show-toplevel")
    return Path(top).resolve() if top else None


def last_tag(folder: Path) -> tuple[str | None, int]:
    """Return the nearest tag with a number in it, and how many commits have been made since."""
    described = _ask(folder, "describe", "--tags", "--long", "--match", "*[0-9]*").rsplit("-", 2)
    return (described[0], int(described[1])) if described[1:] else (None, 0)


def absent_submodules(top: Path, commit: str | None) -> dict[str, tuple[str, str]]:
    """Return the URL and commit of each submodule of `commit`, or of the index, that `top` lacks."""
    listing = ("ls-tree", "-rz", commit) if commit else ("ls-files", "-sz")
    links = re.findall(r"(?:^|\0)160000 (?:commit )?(\w+)(?: \d)?\t([^\0]+)", _ask(top, *listing))
    source = ("--blob", f"{commit}:.gitmodules") if commit else ("--file", ".gitmodules")
    listed = _ask(top, "config", "-z", *source, "--list").split("\0") if links else []
    settings = dict(entry.partition("\n")[::2] for entry in listed)
    urls = {
        path: settings.get(f"{key[:-4]}url", "") for key, path in settings.items() if key.endswith(".path")
    }
    origin = _ask(top, "remote", "get-url", "origin") if links else ""
    return {
        path: (urljoin(f"{origin}/", urls[path]) if urls[path].startswith(".") else urls[path], pinned)
        for pinned, path in links
        if urls.get(path) and not any((top / path).glob("*"))
    }


def merge_base(top: Path, ref: str) -> str:
    """Return the commit at which the working tree at `top` left `ref`."""
    unshallow = "A shallow clone may need `git fetch --unshallow` first."
    if not (commit := "" if ref.startswith("-") else _commit(top, ref)):
        raise UsageError(f"--base: {top} has no branch, tag or commit `{ref}`", hint=unshallow)
    # During a merge, the working tree holds both parents' work.
    heads = filter(None, (_commit(top, head) for head in ("HEAD", "MERGE_HEAD")))
    if not (found := _ask(top, "merge-base", commit, *heads)):
        raise UsageError(f"--base: `{ref}` and the working tree have no commit in common", hint=unshallow)
    return found


def check_out(top: Path, commit: str, cache: Cache, *, is_a_source: bool = False) -> Checkout:
    """Return the files of `commit`, with those submodules that the working tree at `top` has."""
    parts = list(_with_submodules(top, commit))

    def make(entry: Path) -> None:
        # `git archive` would leave out what is marked export-ignore, which is often the tests.
        for number, (repository, its_commit) in enumerate(parts):
            (tree := entry / "tree" / repository.relative_to(top)).mkdir(parents=True, exist_ok=True)
            env = {"GIT_INDEX_FILE": str(entry / f"index{number}"), "GIT_WORK_TREE": str(tree)}
            settings: tuple[str, ...] = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
            settings += ("-c", "checkout.workers=0")
            for words in (("read-tree", its_commit), ("checkout-index", "--all", "--force")):
                command = [*GIT, *settings, "-c", "core.hooksPath=/dev/null", *words]
                if (done := process.run(command, cwd=repository, env=env, timeout=3600, check=False)).status:
                    raise LabError(f"--base: can't check out {commit[:12]}: {done.complaint}")
        if is_a_source:
            offer(entry / "tree", in_parts(entry / "tree", digest(key, ""), Inputs(cache)), entry)

    key = digest("revision", [(str(repository), its_commit) for repository, its_commit in parts])
    folder = cache.entry("sources", key, make, about=f"the commit {commit[:12]} of {top}") / "tree"
    return Checkout(folder=folder.resolve(), url=top.name, commit=commit, published=False, key=key)


def _with_submodules(top: Path, commit: str) -> Iterator[tuple[Path, str]]:
    yield top, commit
    for line in process.run([*GIT, "ls-tree", "-rz", commit], cwd=top).stdout.split(b"\0"):
        if line.startswith(b"160000 "):
            about, _, name = os.fsdecode(line).partition("\t")
            folder, wanted = top / name, about.split()[2]
            if (folder / ".git").exists() and _commit(folder, wanted):
                yield from _with_submodules(folder, wanted)
            elif not folder.is_dir() or any(folder.iterdir()):
                # Base would fail to build without it, and the change would look like a fix.
                raise UsageError(
                    f"--base: the submodule {name} was at {wanted[:12]} then, which {folder} does not have",
                    hint="Fetch that commit there, or choose a later revision.",
                )


def _commit(folder: Path, ref: str) -> str:
    return _ask(folder, "rev-parse", "-q", "--verify", f"{ref}^{{commit}}")


def _ask(folder: Path, *arguments: str) -> str:
    done = process.run([*GIT, *arguments], cwd=folder, check=False) if which("git") else None
    return done.text if done and not done.status else ""
