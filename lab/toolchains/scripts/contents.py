"""Digests of what a compiler may read, for the keys of its caches."""

import hashlib
import os
from collections.abc import Iterator


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def of_file(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def files(folder: str, suffixes: tuple[str, ...] = ("",)) -> Iterator[str]:
    """Yield the files below `folder`, outside git's folder and those that are tagged as caches."""
    for parent, folders, names in os.walk(folder):
        is_cache = "CACHEDIR.TAG" in names
        folders[:] = [] if is_cache else sorted(name for name in folders if name != ".git")
        yield from (f"{parent}/{name}" for name in sorted(names) if name.endswith(suffixes) and not is_cache)


def of_folder(folder: str, suffixes: tuple[str, ...] = ("",)) -> str:
    return digest([(path, of_file(path)) for path in files(folder, suffixes)])


def build_cache(name: str) -> str | None:
    """Return a folder that lasts from one build to the next, if this job has one."""
    folder = os.environ.get("LAB_BUILD_CACHE")
    return f"{folder}/{name}" if folder and not os.environ.get("CCACHE_DISABLE") else None


def note(path: str, text: str = "") -> None:
    """Add to one of the files that the lab reads after the job."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        file.write(text)
