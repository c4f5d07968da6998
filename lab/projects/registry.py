"""The kinds of project, and which of them a name on the command line stands for."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from lab.errors import UsageError, unknown
from lab.projects.folder import SYSTEMS, Folder
from lab.projects.kind import SCENARIO_FILE, Project, ProjectKind, Services, Trees
from lab.projects.recipes import RECIPE_KINDS
from lab.projects.written import Written
from lab.scenario.load import Loaded, bundled_scenarios, load
from lab.sources.revision import absent_submodules, last_tag, top_of
from lab.sources.snapshot import has_tracked_files

KINDS: tuple[ProjectKind, ...] = (Written(), *RECIPE_KINDS, Folder())

Other = TypeVar("Other")


@dataclass(frozen=True)
class Named:
    """A project and its kind. The kind of a bare pull request is known only once that is fetched."""

    project: Project
    kind: ProjectKind | None = None

    def text(self, services: Services) -> str:
        """Return the project's scenario as YAML."""
        if self.kind is None or (text := self.kind.scenario(self.project, services)) is None:
            raise UsageError(f"{self.project.title} has nothing to test")
        return text

    def load(self, services: Services) -> Loaded:
        return load(self.project.folder / SCENARIO_FILE, self.text(services))

    def sides(
        self, change: Trees, services: Services, guard: Callable[[Loaded, Loaded], None] = lambda *_: None
    ) -> tuple[Loaded | None, Loaded]:
        """Return the scenario before and after `change`. Each comes from its own side's files."""
        kind = self.kind or next(iter(kinds_in(change.patched)), None)
        if kind is None:
            raise _no_project("the pull request")
        patched = replace(self.project, folder=change.patched, change=change)
        submodules = patched.submodules if change.base_submodules is None else change.base_submodules
        base = replace(patched, folder=change.base, submodules=submodules)
        if kind.takes_folder(change.patched) and not kind.takes_folder(change.base):
            # The change brings a scenario, or a new build system.
            earlier = next(iter(kinds_in(change.base)), None)
            before = earlier.scenario(base, services) if earlier else None
            trusted = load(change.base / SCENARIO_FILE, before or "name: none")
            guarded = replace(patched, guard=lambda loaded: guard(loaded, trusted))
            after = kind.scenario(guarded, services)
        else:
            before, after = kind.scenarios(base, patched, services, guard)
        if after is None:
            raise UsageError(f"{self.project.title} has nothing to test")
        loaded = load(change.patched / SCENARIO_FILE, after)
        return load(change.base / SCENARIO_FILE, before) if before else None, loaded


def kinds_in(folder: Path, *, in_git: bool = True) -> list[ProjectKind]:
    """Return the kinds that `folder` could be, the likeliest first."""
    kinds = (kind for kind in KINDS if kind.takes_folder(folder))
    return sorted(kinds, key=lambda kind: -kind.rank(folder, in_git=in_git))


def kind_named(name: str | None) -> ProjectKind | None:
    kinds = {kind.name: kind for kind in KINDS if kind.name} | {one.name: Folder(one) for one in SYSTEMS}
    if name and name not in kinds:
        raise UsageError(f"--kind: {unknown('kind', name, kinds)}")
    return kinds.get(name or "")


def title(text: str) -> str:
    """Return `text` as a valid name for a scenario."""
    return re.sub(r"[^\w.+-]+", "-", text, flags=re.ASCII).strip("_.+-")[:60] or "project"


def recognise(name: str, wanted: str | None = None, *, written: bool = True) -> Named | None:
    """Return the project that `name` stands for, or None if it may be a scenario.

    `wanted` is the kind that the user chose. Without `written`, a folder's own scenario is passed over.
    """
    chosen = kind_named(wanted)
    kinds = [chosen] if chosen else [kind for kind in KINDS if written or not isinstance(kind, Written)]
    if name in bundled_scenarios():
        return None
    if (folder := Path(name)).is_dir():
        project = Project(names=(name,), folder=folder, title=title(folder.resolve().name))
        likely = kinds_in(folder, in_git=(folder / ".git").exists())
        kind = chosen or next((kind for kind in likely if kind in kinds), None)
        if kind is None:
            raise _no_project(str(folder.resolve()))
        return Named(_in_its_repository(project) if isinstance(kind, Folder) else project, kind)
    kind = next((kind for kind in kinds if kind.takes_name(name)), None)
    return Named(Project(names=(name,), title=title(Path(name).name)), kind) if kind else None


def _in_its_repository(project: Project) -> Project:
    folder = project.folder.resolve()
    if not (has_tracked_files(folder) and (top := top_of(folder))):
        return project
    within = "" if top == folder else str(folder.relative_to(top))
    return replace(project, within=within, tag=last_tag(top)[0], submodules=absent_submodules(top, None))


def together(subjects: Iterable[Named | Other]) -> list[Named | Other]:
    """Return `subjects`, with the projects of each kind that `takes_several` made into one."""
    merged: dict[object, Named | Other] = {}
    for number, one in enumerate(subjects):
        if isinstance(one, Named) and one.kind and one.kind.takes_several:
            key = (one.kind, one.project.folder)
            if isinstance(first := merged.get(key), Named):
                names = (*first.project.names, *one.project.names)
                one = replace(first, project=replace(first.project, names=names))
            merged[key] = one
        else:
            merged[number] = one
    return list(merged.values())


def expand(loaded: Loaded, services: Services) -> Loaded:
    """Return `loaded` as an ordinary scenario, with no `recipe`."""
    for kind in RECIPE_KINDS:
        if isinstance(loaded.scenario.recipe, kind.model):
            return kind.expand(loaded.scenario.recipe, loaded, services)
    return loaded


def _no_project(where: str) -> UsageError:
    return UsageError(
        f"found no CMake, Meson, Autotools, Makefile, Cargo, Go or Python project in {where}",
        hint="Name the project's top folder, or copy a scenario from `lab list --json`.",
    )
