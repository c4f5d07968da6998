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
from lab.images.installer import PATH, Installer, tail
from lab.runtimes.flatten import flatten
from lab.runtimes.tarballs import inside, remove, unpack
from lab.system.files import make_accessible
from lab.targets.architectures import ARCHITECTURES


@dataclass
class Tree:
    root: Path
    env: dict[str, str]
    folder: str = "/"
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    arguments: dict[str, str] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, str]:
        return self.arguments | self.env


@dataclass(frozen=True)
class Builder:
    dockerfile: Dockerfile
    context: Path
    arch: str
    pull: Callable[[str, Path], dict[str, str]]
    """Unpacks the named image into a folder, and gives its environment."""
    installer: Installer
    cache: Cache
    scratch: Path
    built: list[Tree] = field(default_factory=list)

    def build(self) -> Tree:
        platform = ARCHITECTURES[self.arch].debian
        given = {"TARGETARCH": platform, "TARGETOS": "linux", "TARGETPLATFORM": f"linux/{platform}"}
        for stage in self.dockerfile.stages:
            tree = self._start(stage.parent, self.scratch / f"stage{len(self.built)}")
            for one in stage.instructions:
                self._carry_out(one, tree, given | dict(self.dockerfile.arguments))
            self.built.append(tree)
        return self.built[-1]

    def _start(self, parent: str, root: Path) -> Tree:
        root.mkdir()
        if (index := self.dockerfile.stage_before(parent, len(self.built))) is not None:
            earlier = self.built[index]
            copy(earlier.root, root, "/")
            return replace(earlier, root=root, env=dict(earlier.env), arguments={})
        return Tree(root, {"PATH": PATH} | ({} if parent == "scratch" else self.pull(parent, root)))

    def _carry_out(self, one: Instruction, tree: Tree, outer: Mapping[str, str]) -> None:
        if one.word == "ARG":
            tree.arguments |= one.arguments(tree.variables, outer)
        elif one.word == "ENV":
            tree.env |= one.assignments(tree.variables)
        elif one.word == "SHELL":
            tree.shell = tuple(one.as_list() or ())
        elif one.word == "WORKDIR":
            tree.folder = posixpath.join(tree.folder, " ".join(one.words(tree.variables)))
            inside(tree.root, tree.folder).mkdir(parents=True, exist_ok=True)
        elif one.word == "RUN":
            self._run(one, tree)
        else:
            self._copy(one, tree)

    def _run(self, one: Instruction, tree: Tree) -> None:
        if not inside(tree.root, "/bin/bash").exists():
            raise one.problem("the lab runs commands with /bin/bash, which this stage's image lacks")
        command = shlex.join(one.as_list() or (*tree.shell, one.text))
        with self.cache.scratch() as scratch:
            (changes := scratch / "changes").mkdir()
            env = {"HOME": "/root"} | tree.variables
            said = self.installer.run_as_written(
                f"exec {command}", tree.root, self.arch, changes, env, tree.folder
            )
            if said is not None:
                raise LabError(f"{one.place}: RUN failed:\n{tail(said)}")
            make_accessible(changes)
            flatten([changes], tree.root, os.rename)

    def _copy(self, one: Instruction, tree: Tree) -> None:
        words = one.words(tree.variables)
        if len(words) < 2:
            raise one.problem(f"write it like {one.word} file /folder/")
        source, place = self._source(one), posixpath.join(tree.folder, words[-1])
        for pattern in words[:-1]:
            if not (found := list(_matches(source, "/", pattern.split("/")))):
                raise one.problem(f"there is no `{pattern}` to copy")
            for name in found:
                path = inside(source, name)
                into = place.endswith(("/", "/.")) or inside(tree.root, place).is_dir()
                if one.word == "ADD" and path.is_file() and tarfile.is_tarfile(path):
                    with path.open("rb") as stream:
                        unpack(stream, tree.root, under=place)
                else:
                    whole = (
                        posixpath.join(place, posixpath.basename(name)) if into and path.is_file() else place
                    )
                    copy(path, tree.root, whole, _mode(one))

    def _source(self, one: Instruction) -> Path:
        if (name := one.options.get("from")) is None:
            return self.context
        if (index := self.dockerfile.stage_before(name, len(self.built))) is not None:
            return self.built[index].root
        root = self.scratch / f"image{list(self.dockerfile.parents()).index(name)}"
        return root if root.exists() else self._start(name, root).root


def _mode(one: Instruction) -> int | None:
    try:
        return int(one.options["chmod"], 8) & 0o777 if "chmod" in one.options else None
    except ValueError:
        raise one.problem("write --chmod in octal, like --chmod=755") from None


def _matches(root: Path, folder: str, parts: list[str]) -> Iterator[str]:
    here = inside(root, folder)
    if not parts and here.exists():
        yield folder
    elif parts and here.is_dir():
        is_glob = any(character in parts[0] for character in "*?[")
        for name in sorted(n for n in os.listdir(here) if fnmatchcase(n, parts[0])) if is_glob else parts[:1]:
            yield from _matches(root, posixpath.join(folder, name), parts[1:])


def copy(source: Path, root: Path, place: str, mode: int | None = None) -> None:
    """Links are copied as links, and those in `root` are followed only as its own processes would."""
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
