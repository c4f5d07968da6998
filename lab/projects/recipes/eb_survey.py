"""Have EasyBuild itself, in the sandbox, say what easyconfigs need."""

import json
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from lab.config.fields import Sha256, Strict
from lab.errors import LabError, UsageError, unknown
from lab.projects.kind import Services
from lab.projects.recipes import stand_ins
from lab.projects.recipes.expansion import Document, script_files
from lab.runtimes.job import Job, Mount
from lab.scenario.recipes.easybuild import BUILD, STAND_INS
from lab.sources import trees
from lab.sources.download import download, without_password
from lab.sources.model import Source
from lab.system.digests import digest, tree_digest
from lab.system.text import decode

VERSION = "5.4.1"
EASYCONFIGS = Path("easybuild/easyconfigs")
EASYBLOCKS = Path("easybuild/easyblocks")

_Relative = Annotated[str, Field(pattern=r"^[^./\x00][^/\x00]*(/[^./\x00][^/\x00]*)*$")]
"""A path that stays in its folder, and names nothing hidden."""


class File(Strict):
    """A source or patch that an easyconfig asks for."""

    name: _Relative
    software: _Relative
    urls: tuple[str, ...] = ()
    sums: tuple[Sha256, ...] = ()
    """Any one of them will do."""
    is_test: bool = False
    """Whether it is a script under `tests`."""


class Package(Strict):
    """A package of Python, Perl or R that an easyconfig installs."""

    language: Literal["python", "perl", "r"]
    names: tuple[str, ...]
    """What its language's index may call it, the likeliest first."""
    version: str


class Node(Strict):
    """An easyconfig, or a module that one needs."""

    module: str = ""
    name: str = ""
    version: str = ""
    origin: Literal["easyconfig", "site", "nowhere"] = "easyconfig"
    path: str = ""
    read: tuple[str, ...] = ()
    """The other easyconfigs that EasyBuild looks at to parse it."""
    needs: tuple[str, ...] = ()
    """With its build dependencies only if it is to be built."""
    loads: tuple[str, ...] = ()
    """Those of `needs` that are more than build dependencies."""
    packages: tuple[Package, ...] = ()
    is_package: bool = False
    """Whether `packages` are all that it installs."""
    only_loads: bool = False
    """Whether it installs nothing, like a toolchain."""
    sites: tuple[str, ...] = ()
    """Its home page, and where its sources are."""
    promises: tuple[tuple[str, ...], ...] = ()
    """Its `sanity_check_paths`, each with its alternatives."""
    uses_mpi: bool = False
    build_system: str | None = None
    has_tests: bool = False
    system: tuple[tuple[str, ...], ...] = ()
    """Its `osdependencies`, each with its names in several distributions."""
    options: tuple[str, ...] = ()
    """Its `configopts`, `buildopts` and their kin."""
    files: tuple[File, ...] = ()
    patches: tuple[str, ...] = ()
    """The names of its own patches, without those of its extensions."""
    source: str | None = None
    """The name of its first source."""
    has_extensions: bool = False
    own_extension: tuple[str, str] | None = None
    """The name and the source of the extension that a bundle is for."""
    problem: str | None = None


class Survey(Strict):
    """What some easyconfigs need on one architecture."""

    roots: tuple[Node, ...]
    dependencies: tuple[Node, ...]
    easyblocks: tuple[str, ...]
    """The files of the easyblocks that the roots import. Those of extensions are imported only in a build."""


@dataclass(frozen=True)
class Toolbox:
    """EasyBuild's three parts: a release's, with a checkout in place of its easyconfigs or easyblocks."""

    services: Services
    version: str = VERSION
    easyconfigs: Path | None = None
    easyblocks: Path | None = None

    def source(self, part: str) -> Document:
        """Return the framework, easyblocks or easyconfigs as a scenario's source."""
        if part == "easyblocks" and self.easyblocks:
            return {"path": str(self.easyblocks), "auxiliary": True}
        name, fetcher = f"easybuild-{part}", self.services.fetcher
        from lab.sources.pypi import find_on_pypi  # It is slow to load.

        url, sha256 = find_on_pypi(name, f"{name}-{self.version}.tar.gz", fetcher.inputs)
        if not fetcher.inputs.find(sha256):
            with fetcher.progress.doing(f"fetch {name} {self.version}"):
                download(url, sha256, fetcher.inputs)
        return {"url": without_password(url), "sha256": sha256, "auxiliary": True}

    def released(self, part: str) -> Path:
        name, fetcher = f"easybuild-{part}", self.services.fetcher
        source = Source.model_validate(replace(self, easyblocks=None).source(part))
        return trees.layer(name, fetcher.pin(name, source, Path()), fetcher.inputs) / name

    @cached_property
    def release(self) -> "Toolbox":
        """The same release, with no checkout."""
        return Toolbox(self.services, self.version)

    @cached_property
    def collection(self) -> Path:
        """The folder in which easyconfigs are found by their names."""
        if not self.easyconfigs:
            return self.released("easyconfigs") / EASYCONFIGS
        return within(self.easyconfigs, self.easyconfigs / EASYCONFIGS) or _not_a_checkout(self.easyconfigs)

    def find(self, name: str) -> Path | None:
        """Return the easyconfig of this file name in the collection."""
        letter = name[0].lower() if name[0].isalpha() else "0"
        # The software's name may have dashes too.
        folders = (name[:end] for end, character in enumerate(name) if character == "-")
        files = (within(self.collection, self.collection / letter / folder / name) for folder in folders)
        return next(filter(None, files), None)

    def locate(self, name: str, folder: Path) -> Path:
        """Return the easyconfig that `name` stands for: a path from `folder`, or one in the collection."""
        if (path := folder / Path(name).expanduser()).is_file():
            return path.resolve()
        if "/" in name:
            raise UsageError(f"{path}: no such file")
        if found := self.find(name):
            return found
        alike = (file.name for file in self.collection.glob(f"{name[0].lower()}/*/*.eb"))
        raise UsageError(
            unknown("easyconfig", name, alike),
            hint=f"It is no file here, and not in EasyBuild {self.version}.",
        )


def within(folder: Path, path: Path) -> Path | None:
    """Return the real `path` if it exists, and no link takes it out of `folder`."""
    real = path.resolve()
    return real if real.is_relative_to(folder.resolve()) and real.exists() else None


def _not_a_checkout(folder: Path) -> Path:
    raise UsageError(f"{folder} has no {EASYCONFIGS}", hint="Name a checkout of easybuild-easyconfigs.")


@dataclass(frozen=True)
class Surveyor:
    """Reads `easyconfigs` in the sandbox. Of the folders of the user's own, it shows only the easyconfigs."""

    toolbox: Toolbox
    easyconfigs: Sequence[Path]
    dependencies: str = STAND_INS
    mounts: tuple[Mount, ...] = ()

    @cached_property
    def folders(self) -> list[Path]:
        """The folders that are searched, in order. The sandbox sees each as /lab/in/NUMBER."""
        collection = self.toolbox.collection.resolve()
        own = (path.parent for path in self.easyconfigs if not path.is_relative_to(collection))
        return [*dict.fromkeys(own), collection]

    def on_this_machine(self, seen: str) -> Path:
        """Return the file that the sandbox saw as `seen`. That is a stranger's word, so it is checked."""
        for number, folder in enumerate(self.folders):
            if (path := PurePosixPath(seen)).is_relative_to(
                top := f"/lab/in/{number}"
            ) and path.suffix.lower() == ".eb":
                file = folder / path.relative_to(top)
                if file in self.easyconfigs or within(folder, file):
                    return file
        raise LabError(f"an easyconfig reads {seen}, which is not among the easyconfigs")

    def modules(self, arch: str) -> str | None:
        return self.dependencies.replace("$LAB_ARCH", arch) if self.dependencies.startswith("/") else None

    def survey(self, arch: str, to_build: Collection[str] = ()) -> Survey:
        """Read the easyconfigs whole, and the modules `to_build`. Of others, read what a stand-in needs."""
        services = self.toolbox.services
        inputs = services.fetcher.inputs
        question = {
            "arch": arch,
            "easyconfigs": [self._as_seen(path) for path in self.easyconfigs],
            "robot": [f"/lab/in/{number}" for number in range(len(self.folders))],
            "to_build": None if self.dependencies == BUILD else sorted(to_build),
            "leaves": [name for name, one in stand_ins.table().items() if one.is_whole],
            "modules": self.modules(arch),
        }
        with inputs.cache.scratch() as work:
            shown = {str(number): work / str(number) for number in range(len(self.folders) - 1)}
            for copy, folder in zip(shown.values(), self.folders, strict=False):
                _copy_easyconfigs(
                    [*folder.glob("*.eb"), *self.easyconfigs, folder / "checksums.json"], folder, copy
                )
            (work / "scripts").mkdir()
            for name, script in script_files("eb_*.py").items():
                shutil.copy2(script, work / "scripts" / name)
            shown |= {
                str(len(shown)): self.folders[-1],
                "framework": self.toolbox.released("framework"),
                "easyblocks": self.toolbox.easyblocks or self.toolbox.released("easyblocks"),
                "scripts": work / "scripts",
            }

            def ask(answer: Path) -> None:
                with services.fetcher.progress.doing(f"read the easyconfigs for {arch}"):
                    self._run(question, shown, work, answer)

            if question["modules"]:  # What a stack has can change at any time.
                ask(file := work / "answer")
            else:
                # What is in the cache is named by its contents already.
                fixed = [one for one in shown.values() if one.is_relative_to(inputs.cache.root.resolve())]
                states = [
                    str(one) if one in fixed and not one.is_relative_to(work) else tree_digest(one)
                    for one in shown.values()
                ]
                file = inputs.verified(inputs.derive(digest(question, states), ask))
            try:
                return Survey.model_validate_json(file.read_bytes())
            except ValidationError as error:
                wrong = error.errors()[0]
                raise UsageError(
                    f"an easyconfig asks for `{str(wrong['input'])[:200]}`, which is no plain file name"
                ) from None

    def _as_seen(self, path: Path) -> str:
        number = self.folders.index(path.parent) if path.parent in self.folders else len(self.folders) - 1
        return f"/lab/in/{number}/{path.relative_to(self.folders[number])}"

    def _run(self, question: Document, shown: dict[str, Path], work: Path, answer: Path) -> None:
        services, output = self.toolbox.services, bytearray()
        (work / "tmp").mkdir()
        job = Job(
            script="python3 -B /lab/in/scripts/eb_survey.py /lab/question.json /tmp/answer.json",
            root=Mount("/", services.images.tools().layers),
            mounts=(
                Mount("/tmp", changes=work / "tmp"),
                *(Mount(f"/lab/in/{name}", (folder,)) for name, folder in shown.items()),
                *self.mounts,
            ),
            files={"/lab/question.json": json.dumps(question)},
            env={
                "PATH": "/usr/bin:/bin",
                "HOME": "/tmp",
                "LANG": "C.UTF-8",
                "PYTHONPATH": "/lab/in/framework:/lab/in/easyblocks",
            },
            cwd="/tmp",
            timeout=900,
            max_output=1 << 24,
        )
        exit, made = services.runtime.run(job, output.extend), work / "tmp/answer.json"
        if not exit.ok or made.is_symlink() or not made.is_file():
            last = "\n".join(output.decode(errors="replace").strip().splitlines()[-8:])
            raise LabError(
                f"EasyBuild {self.toolbox.version} can't read the easyconfigs: {exit.reason}\n{last}"
            )
        shutil.copyfile(made, answer)


def easyconfig_text(path: Path) -> str:
    """Return an easyconfig as Python would read it, however its editor saved it."""
    return decode(path.read_bytes(), "replace").replace("\r\n", "\n")


def _copy_easyconfigs(files: Iterable[Path], folder: Path, copy: Path) -> None:
    copy.mkdir()
    for file in files:
        if file.parent == folder and within(folder, file) and file.is_file():
            (copy / file.name).write_text(easyconfig_text(file), encoding="utf-8")
