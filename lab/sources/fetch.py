"""From a source as a scenario writes it to a pinned one."""

import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote, urlsplit

from lab.errors import LabError, UsageError
from lab.results.progress import Progress
from lab.sources import git, trees
from lab.sources.checkout import Checkout
from lab.sources.debian import current_version, fetch_debian
from lab.sources.download import download, without_password
from lab.sources.inputs import Inputs
from lab.sources.model import Patch, Place, Source
from lab.sources.patch import PatchText
from lab.sources.pinned import NOT_FETCHED, Pinned, storable
from lab.sources.revision import last_tag
from lab.sources.snapshot import head_commit, snapshot
from lab.system.text import decode


@dataclass(frozen=True)
class Fetcher:
    """Downloads, copies and patches sources into the cache's input files."""

    inputs: Inputs
    progress: Progress
    dry: bool = False
    """Download nothing; what is not in the cache is NOT_FETCHED."""
    suite: str = "stable"
    """The Debian suite whose version a bare `debian: NAME` takes."""
    checkouts: tuple[Checkout, ...] = ()
    """A folder in one of these is pinned by its commit."""
    left_out: Path | None = None
    """A file that is no part of the folder that holds it."""

    def pin(self, name: str, source: Source, folder: Path) -> Pinned:
        """Fetch `source` and apply its own patches. Its paths are relative to `folder`."""
        if source.dependencies_of:  # `spec/dependencies.py` fetches them, once that source is final.
            return Pinned(origin=f"the dependencies of {source.dependencies_of}", sha256=NOT_FETCHED)
        if source.folder and ".." in Path(source.folder).parts:
            raise UsageError(f"the `folder` of `{name}` must lie inside that source")
        found = self._first_of(name, source.places, folder, source.folder)
        found = found.model_copy(update={"unpack": source.unpack, "folder": source.folder})
        return self.patch(name, found, source.patches, folder)

    def patch(self, name: str, source: Pinned, patches: Iterable[Patch], folder: Path) -> Pinned:
        for patch in patches:
            text = self._read(patch, folder)
            if text is None or NOT_FETCHED in source.files:
                source = source.model_copy(update={"edits": (*source.edits, NOT_FETCHED)})
            else:
                source = trees.patched(name, source, text, self.inputs)
        return source

    def mentions(self, patch: Patch, folder: Path, name: str) -> bool:
        """Return whether the text of `patch` holds the file name `name`."""
        text = self._read(patch, folder)
        return text is not None and name in decode(text.data, "replace")

    def refetch(self, name: str, source: Pinned) -> None:
        """Get the archive of a source that was pinned on another machine."""
        if source.place is None or source.place.path is not None:
            raise LabError(
                f"the run does not hold the source `{name}`", hint="Replay it from its whole bundle."
            )
        if self._first_of(name, (source.place,), Path()).sha256 != source.sha256:
            raise LabError(f"{source.origin} no longer gives what the run used for `{name}`")

    def _first_of(self, name: str, places: tuple[Place, ...], folder: Path, own: str | None = None) -> Pinned:
        # A folder that the user lists first is meant to win; among downloads, one that is here already does.
        local = places[0].path is not None and (folder / places[0].path).expanduser().exists()
        failures = []
        for place in sorted(places, key=lambda place: not (local or self._is_cached(place))):
            try:
                if place.path is not None:
                    return self._copy(place, (folder / Path(place.path).expanduser()).resolve(), own)
                return self._fetch(name, place, folder)
            except LabError as error:
                failures.append(f"  {error.message}")
        if self.dry:
            return Pinned(origin="", sha256=NOT_FETCHED)
        raise LabError(
            "\n".join([f"can't get the source `{name}`:", *failures]),
            hint=f"Try again, list another place under `from`, or use a copy with --source {name}=PATH.",
        )

    def _is_cached(self, place: Place) -> bool:
        return bool(place.sha256 and place.path is None and self.inputs.find(place.sha256))

    def _fetch(self, name: str, place: Place, folder: Path) -> Pinned:
        if place.cached is not None:
            if not (place.sha256 and self._is_cached(place)):
                raise LabError(f"{place.cached} is not in the cache")
            return Pinned(origin=place.cached, sha256=place.sha256)
        if place.git is not None:
            return self._clone(name, place.git, place.ref, folder)
        if place.debian and "=" not in place.debian and not self.dry:
            package, listed = current_version(place.debian, self.suite, self.inputs)
            place = Place(debian=package, sha256=place.sha256 or listed)
        origin = without_password(place.url or f"Debian {place.debian}")
        if place.sha256 and self._is_cached(place):
            found = place.sha256
        elif self.dry:
            found = NOT_FETCHED
        else:
            with self.progress.doing(f"fetch {name} from {origin}"):
                get = download if place.url else fetch_debian
                found = get(place.url or place.debian or "", place.sha256, self.inputs)
        public = place.debian or (place.url == origin and origin.startswith("http"))
        return Pinned(
            origin=origin,
            sha256=found,
            filename=Path(unquote(urlsplit(place.url).path)).name if place.url else "source.tar",
            place=Place(url=place.url, debian=place.debian, sha256=found) if public else None,
        )

    def _clone(self, name: str, url: str, ref: str | None, folder: Path) -> Pinned:
        repository = without_password(url)
        origin = f"{repository} {ref or ''}".strip()
        public = url.startswith("http") and url == without_password(url)
        if ":" not in url:
            url = str((folder / Path(url).expanduser()).resolve())
        commit = git.find_commit(url, ref, self.inputs.cache)
        found = self.inputs.recall(git.commit_key(commit)) or (NOT_FETCHED if self.dry else None)
        if found is None:
            with self.progress.doing(f"fetch {name} from {origin}"):
                found = git.fetch_commit(url, commit, self.inputs)
        return Pinned(
            origin=origin,
            repository=repository,
            sha256=found,
            commit=commit,
            place=Place(git=url, ref=commit) if public else None,
        )

    def _copy(self, place: Place, path: Path, own: str | None) -> Pinned:
        origin = f"path {place.path}"
        if path.is_dir():
            if place.sha256:
                raise UsageError(f"{path} is a folder, and has no checksum; remove its `sha256`")
            for checkout in self.checkouts:
                if path.is_relative_to(checkout.folder):
                    return checkout.pin(path, self.inputs)
            copy, commit = snapshot(path, self.inputs, self.left_out, own), head_commit(path)
            tag, distance = last_tag(path) if commit else (None, 0)
            return Pinned(
                origin=origin,
                path=place.path,
                sha256=copy.sums[0],
                parts=copy.sums[1:],
                order=copy.order,
                commit=commit,
                tag=tag,
                commits_since_tag=distance,
                left_behind=tuple(map(storable, copy.left_behind)),
                untracked=tuple(map(storable, copy.untracked)),
                ignored=tuple(map(storable, copy.ignored)),
            )
        if not path.is_file():
            raise LabError(f"{path}: no such file or folder")
        with self.inputs.cache.scratch() as work:
            found = self.inputs.add(shutil.copyfile(path, work / "copy"), f"a copy of {path}")
        if place.sha256 not in (None, found):
            raise LabError(f"{path} has the sha256 {found}, not {place.sha256}")
        return Pinned(origin=origin, path=place.path, sha256=found, filename=path.name)

    def _read(self, patch: Patch, folder: Path) -> PatchText | None:
        if "://" in patch.file:
            if self.dry and not (patch.sha256 and self.inputs.find(patch.sha256)):
                return None
            data = self.inputs.verified(download(patch.file, patch.sha256, self.inputs)).read_bytes()
            return PatchText(without_password(patch.file), data, patch.strip)
        if patch.file == "-" and not (folder / "-").exists():
            return PatchText("standard input", _standard_input(), patch.strip)
        try:
            data = (folder / patch.file).read_bytes()
        except OSError as error:
            raise UsageError(f"{folder / patch.file}: {error.strerror}") from None
        if patch.sha256 not in (None, found := sha256(data).hexdigest()):
            raise UsageError(
                f"{folder / patch.file} has the sha256 {found}, not {patch.sha256}",
                hint="If you meant to change the patch, update its `sha256`.",
            )
        return PatchText(patch.file, data, patch.strip)


@cache
def _standard_input() -> bytes:
    """Return standard input, which is read once for all the scenarios of a command."""
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError(
            "--patch -: standard input is a terminal", hint="Pipe the patch in: git diff | lab run …"
        )
    return sys.stdin.buffer.read()
