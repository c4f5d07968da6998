"""Build a Dockerfile's stages, each as one plain folder."""

import os
import posixpath
import shlex
import shutil
import tarfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lab.cache.store import Cache
from lab.errors import LabError
from lab.images.dockerfile import Dockerfile, Instruction
from lab.images.image import PATH
from lab.images.installer import Installer, quoted
from lab.runtimes.flatten import flatten
from lab.runtimes.tarballs import inside, unpack
from lab.system.files import make_accessible, remove
from lab.targets.architectures import ARCHITECTURES


@dataclass
class StageState:
    """A stage's root folder, and the settings that its instructions have made so far."""

    root: Path
    env: dict[str, str]
    folder: str = "/"
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    arguments: dict[str, str] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        return self.arguments | self.env


@dataclass(frozen=True)
class StageBuilder:
    """Builds the stages of one Dockerfile for one architecture."""

    dockerfile: Dockerfile
    context: Path
    arch: str
    pull: Callable[[str, Path], dict[str, str]]
    """Unpacks the named image into a folder, and gives its environment."""
    installer: Installer
    cache: Cache
    scratch: Path
    built: list[StageState] = field(default_factory=list)

    def build(self) -> StageState:
        platform = ARCHITECTURES[self.arch].debian
        given = {"TARGETARCH": platform, "TARGETOS": "linux", "TARGETPLATFORM": f"linux/{platform}"}
        for stage in self.dockerfile.stages:
            tree = self._start(stage.parent, self.scratch / f"stage{len(self.built)}")
            for step in stage.instructions:
                self._apply(step, tree, given | dict(self.dockerfile.arguments))
            self.built.append(tree)
        return self.built[-1]

    def _start(self, parent: str, root: Path) -> StageState:
        root.mkdir()
        if (index := self.dockerfile.stage_before(parent, len(self.built))) is not None:
            earlier = self.built[index]
            copy(earlier.root, root, "/")
            return replace(earlier, root=root, env=dict(earlier.env), arguments={})
        return StageState(root, {"PATH": PATH} | ({} if parent == "scratch" else self.pull(parent, root)))

    def _apply(self, step: Instruction, tree: StageState, outer: Mapping[str, str]) -> None:
        if step.word == "ARG":
            tree.arguments |= step.arguments(tree.variables, outer)
        elif step.word == "ENV":
            tree.env |= step.assignments(tree.variables)
        elif step.word == "SHELL":
            tree.shell = tuple(step.as_list() or ())
        elif step.word == "WORKDIR":
            tree.folder = posixpath.join(tree.folder, " ".join(step.words(tree.variables)))
            inside(tree.root, tree.folder).mkdir(parents=True, exist_ok=True)
        elif step.word == "RUN":
            self._run(step, tree)
        else:
            self._copy(step, tree)

    def _run(self, step: Instruction, tree: StageState) -> None:
        if not inside(tree.root, "/bin/bash").exists():
            raise step.problem("the lab runs commands with /bin/bash, which this stage's image lacks")
        script = "exec " + shlex.join(step.as_list() or (*tree.shell, step.text))
        with self.cache.scratch() as scratch:
            (changes := scratch / "changes").mkdir()
            env = {"HOME": "/root"} | tree.variables
            log = self.installer.run_as_written(script, tree.root, self.arch, changes, env, tree.folder)
            if log is not None:
                raise LabError(f"{step.place}: RUN failed:{quoted(log)}")
            make_accessible(changes)
            flatten([changes], tree.root, os.rename)

    def _copy(self, step: Instruction, tree: StageState) -> None:
        words = step.words(tree.variables)
        if len(words) < 2:
            raise step.problem(f"write it like {step.word} file /folder/")
        source, place = self._source(step), posixpath.join(tree.folder, words[-1])
        for pattern in words[:-1]:
            if not (found := list(_matches(source, "/", pattern.split("/")))):
                raise step.problem(f"there is no `{pattern}` to copy")
            for name in found:
                path = inside(source, name)
                into = place.endswith(("/", "/.")) or inside(tree.root, place).is_dir()
                if step.word == "ADD" and path.is_file() and tarfile.is_tarfile(path):
                    with path.open("rb") as stream:
                        unpack(stream, tree.root, under=place)
                elif into and path.is_file():
                    copy(path, tree.root, posixpath.join(place, posixpath.basename(name)), _mode(step))
                else:
                    copy(path, tree.root, place, _mode(step))

    def _source(self, step: Instruction) -> Path:
        if (name := step.options.get("from")) is None:
            return self.context
        if (index := self.dockerfile.stage_before(name, len(self.built))) is not None:
            return self.built[index].root
        root = self.scratch / f"image{list(self.dockerfile.parents()).index(name)}"
        return root if root.exists() else self._start(name, root).root


def _mode(step: Instruction) -> int | None:
    try:
        return int(step.options["chmod"], 8) & 0o777 if "chmod" in step.options else None
    except ValueError:
        raise step.problem("write --chmod in octal, like --chmod=755") from None


def _matches(root: Path, folder: str, parts: list[str]) -> Iterator[str]:
    here = inside(root, folder)
    if not parts and here.exists():
        yield folder
    elif parts and here.is_dir():
        is_glob = any(character in parts[0] for character in "*?[")
        for name in sorted(n for n in os.listdir(here) if fnmatchcase(n, parts[0])) if is_glob else parts[:1]:
            yield from _matches(root, posixpath.join(folder, name), parts[1:])


def copy(source: Path, root: Path, place: str, mode: int | None = None) -> None:
    """Copy `source` to `place` in `root`. Links are copied as links, and resolved only inside `root`."""
    if source.is_dir() and not source.is_symlink():
        inside(root, place).mkdir(parents=True, exist_ok=True)
        for child in source.iterdir():
            copy(child, root, posixpath.join(place, child.name), mode)
    elif source.is_symlink() or source.is_file():
        path = inside(root, posixpath.dirname(place)) / posixpath.basename(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(path)
        shutil.copy2(source, path, follow_symlinks=False)
        if mode is not None and not path.is_symlink():
            path.chmod(mode | 0o400)
