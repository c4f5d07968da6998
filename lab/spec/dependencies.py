"""Pin the sources that are `dependencies_of` another, by having its package manager fetch them."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from lab.errors import LabError, UsageError
from lab.images.definition import TOOLS_IMAGE, load_definition
from lab.images.image import ImageRequest
from lab.images.installer import quoted
from lab.images.store import Images
from lab.images.toolchains import Toolchain
from lab.projects import helpers
from lab.projects.folder import manager_of
from lab.projects.package_manager import PackageManager, UserSettings, mounted
from lab.runtimes.job import Mount
from lab.sources import archive, trees
from lab.sources.download import without_password
from lab.sources.fetch import Fetcher
from lab.sources.inputs import Inputs
from lab.sources.pinned import NOT_FETCHED, Pinned
from lab.spec.model import RunSpec, SideSpec
from lab.system.digests import digest, file_digest
from lab.system.files import files_in, make_accessible, walk
from lab.targets.platform import Platform
from lab.toolchains.languages import chosen_toolchains

_START = "python3 -IB -c 'import sys; sys.path.append(\"/lab/site\"); import helpers.fetch_{}'"


def with_dependencies(spec: RunSpec, images: Images, fetcher: Fetcher) -> RunSpec:
    """Return `spec`, with the dependencies that each side's own manifests list."""
    return spec.model_copy(
        update={"sides": tuple(side_with_dependencies(one, images, fetcher) for one in spec.sides)}
    )


def new_servers(spec: RunSpec, inputs: Inputs) -> set[str]:
    """Return the addresses that a package manager would contact for the change, and not for base."""

    def addresses(side: SideSpec) -> Iterator[str]:
        for manifest in filter(None, (one.dependencies_of for one in side.scenario.sources.values())):
            source, manager = side.sources.get(owner := manifest.partition("/")[0]), manager_of(manifest)
            if manager and source and NOT_FETCHED not in source.files:
                yield from manager.addresses(trees.layer(owner, source, inputs))

    return set(addresses(spec.sides[-1])).difference(addresses(spec.sides[0]))


def side_with_dependencies(side: SideSpec, images: Images, fetcher: Fetcher) -> SideSpec:
    fetched = {
        name: _Fetch(name, source.dependencies_of, side, images, fetcher).pinned()
        for name, source in side.scenario.sources.items()
        if source.dependencies_of and not side.sources[name].is_local
    }
    return side.model_copy(update={"sources": side.sources | fetched}) if fetched else side


@dataclass(frozen=True)
class _Fetch:
    """The dependencies that become the source `name`. `manifest` is a path in `$SRC`."""

    name: str
    manifest: str
    side: SideSpec
    images: Images
    fetcher: Fetcher

    def pinned(self) -> Pinned:
        owner, inputs = self.manifest.partition("/")[0], self.fetcher.inputs
        if not (manager := manager_of(self.manifest)) or owner not in self.side.sources.keys() - {self.name}:
            raise UsageError(
                f"the source `{self.name}`: `{self.manifest}` is not the manifest of another source",
                hint="Write it like `dependencies_of: project/Cargo.toml` or `project/go.mod`.",
            )
        if NOT_FETCHED in self.side.sources[owner].files:
            return self.side.sources[self.name]
        layer = trees.layer(owner, self.side.sources[owner], inputs)
        pins = [
            (path, file_digest(Path(entry)))
            for path, entry in sorted(files_in(layer).items())
            if entry.is_file() and any(fnmatchcase(path, glob) for glob in manager.pinning_files)
        ]
        # A bisection keeps what its run had, for as long as the same is asked for.
        if (had := self.side.sources[self.name]).manifests == digest(pins):
            return had
        settings, toolchain = manager.user_settings(), self._toolchain(manager)
        version = "" if toolchain.or_later else toolchain.version
        key = digest(self.name, self.manifest, pins, version, repr(settings), helpers.files())
        # What no lock file pins may be newer tomorrow, and upstream may be in reach.
        todays_key = digest(key, time.strftime("%F"))
        for note in filter(None, map(inputs.recall, (key, todays_key))):
            if inputs.find((known := Pinned.model_validate_json(inputs.verified(note).read_bytes())).sha256):
                return known
            inputs.cache.discard(inputs.cache.root / "inputs" / note)
        if self.fetcher.dry:
            return self.side.sources[self.name]
        pinned, lasts = self._fetch(manager, settings, layer)
        if lasts in ("always", "today"):
            pinned = pinned.model_copy(update={"manifests": digest(pins)})
            stored = pinned.model_dump_json()
            inputs.derive(key if lasts == "always" else todays_key, lambda file: file.write_text(stored))
        return pinned

    def _toolchain(self, manager: PackageManager) -> Toolchain:
        scenario = self.side.scenario
        chosen = chosen_toolchains(scenario.toolchains, scenario.choice("compiler", self.side.env))
        return next((one for one in chosen if one.family == manager.family), Toolchain(manager.family))

    def _fetch(self, manager: PackageManager, settings: UserSettings, layer: Path) -> tuple[Pinned, str]:
        """Run the manager's script, which starts none of the project's code. Say how long that holds."""
        images, inputs = self.images, self.fetcher.inputs
        request = ImageRequest(
            definition=load_definition(TOOLS_IMAGE),
            platform=Platform.of(images.machine, images.machine),
            toolchains=(self._toolchain(manager),),
        )
        image = images.get(request)
        question = {
            "manifest": f"/src/{self.manifest}",
            "place": f"/src/{self.name}",
            "user": settings.values,
        }
        files = {
            path.removeprefix("/lab/"): text for path, text in helpers.files().items() if "/helpers/" in path
        }
        env = {"PATH": f"{image.toolchain(manager.family)}/bin:/usr/bin"}
        with (
            self.fetcher.progress.doing(f"fetch the dependencies of {self.manifest}"),
            inputs.cache.scratch() as out,
            inputs.cache.scratch() as changes,
        ):
            mounts = [Mount(mounted(number), (folder,)) for number, folder in enumerate(settings.folders)]
            mounts.append(Mount("/src", (layer,), changes))
            files["question.json"] = json.dumps(question)
            if log := images.installer.produce(
                _START.format(manager.name), image, out, env, files, None, mounts
            ):
                raise LabError(
                    f"can't fetch the dependencies of {self.manifest}:{quoted(without_password(log))}"
                )
            make_accessible(out)
            answer, tree = json.loads((out / "answer.json").read_bytes()), out / "tree"
            archive.pack(tree, (entry.path.removeprefix(f"{tree}/") for entry in walk(tree)), out / "packed")
            pinned = Pinned(
                origin=f"the dependencies of {self.manifest}",
                sha256=inputs.add(out / "packed"),
                stand_ins=answer["stand_ins"],
            )
        return pinned, answer["lasts"]
