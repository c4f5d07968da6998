"""The cache's store of input files, each under its SHA-256 sum."""

from collections.abc import Callable
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.system.digests import file_digest
from lab.system.files import link_or_copy


class Inputs:
    """The cache's input files, such as tarballs and patched files, by their sums."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def find(self, sha256: str) -> Path | None:
        entry = self.cache.find("inputs", sha256)
        return entry / "data" if entry else None

    def verified(self, sha256: str) -> Path:
        path = self.find(sha256)
        if path is None or file_digest(path) != sha256:
            self.cache.discard(self.cache.root / "inputs" / sha256)
            raise LabError("a cached source was damaged, and has been removed", hint="Run again.")
        return path

    def add(self, file: Path, about: str = "") -> str:
        """Store `file`, and return its sum. It may be hard-linked, so it must be the lab's own."""
        sha256 = file_digest(file)
        self.cache.entry("inputs", sha256, lambda folder: link_or_copy(file, folder / "data"), about=about)
        return sha256

    def index(self, key: str, make: Callable[[Path], object], about: str) -> Path:
        """Return a registry's index, as `make` writes it to be read quickly. No run stores it."""

        def fill(folder: Path) -> None:
            make(folder / "data")

        return self.cache.entry("indexes", key, fill, about=about) / "data"

    def recall(self, key: str) -> str | None:
        """The sum of what `derive` made under this key, if that is still there."""
        note = self.cache.find("derived", key)
        sha256 = (note / "sha256").read_text(errors="replace") if note else ""
        return sha256 if len(sha256) == 64 and sha256.isalnum() and self.find(sha256) else None

    def derive(self, key: str, make: Callable[[Path], object], about: str = "") -> str:
        """The sum of a file that depends only on `key`. `make` writes it, in a folder that it may use."""
        with self.cache.locked(f"derived-{key}"):
            if known := self.recall(key):
                return known
            with self.cache.scratch() as work, self.cache.scratch() as note:
                make(work / "made")
                sha256 = self.add(work / "made", about)
                (note / "sha256").write_text(sha256)
                self.cache.store("derived", key, note)
            return sha256
