"""What the kinds that are build systems share: each is found by a file, and has a template."""

import json
import os
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar

from lab.errors import LabError, UsageError
from lab.images.definition import load_definition
from lab.logs.missing import Need
from lab.projects.kind import Kind, Project, Services
from lab.scenario.model import Scenario
from lab.sources.contents import Contents
from lab.system.text import decode

_SOURCES = ("*.c", "*.h", "*.cc", "*.cpp", "*.cxx", "*.hh", "*.hpp", "*.inc", "*.inl", "*.ipp", "*.in", "*.S")
_CPU_FLAG = r"^[^#\n]*-m(arch|cpu)="
_ASKS_THE_CPU = r"^[^#\n]*(-m(arch|cpu)=native|=\s*native\b|/proc/cpuinfo|\blscpu\b|\barchspec\b)"
_RUNS_A_PROBE = r"(?i)\btry_run\b|_source_runs\b|\bAC_(RUN_IFELSE|TRY_RUN)\b|\b(cc|cpp|cxx|compiler)\.run\("
_SVE_CODE = r"^[ \t]*#[ \t]*(el)?if(.*\\\n)*.*__ARM_FEATURE_SVE"
_C_LIBRARY = ("libc6-dev", "linux-libc-dev")


class BuildSystem(Kind):
    """A kind whose scenario is `templates/NAME.yaml.j2`, filled in without running the project's code."""

    markers: ClassVar[tuple[str, ...]]
    """The files of which such a project's top folder has one."""
    build_files: ClassVar[tuple[str, ...]]
    """Globs for the names of the files that say how it is built."""

    def takes_folder(self, folder: Path) -> bool:
        return self.has_marker(folder)

    def has_marker(self, folder: Path) -> bool:
        return any((folder / name).is_file() for name in self.markers)

    def drives_the_others(self, folder: Path) -> bool:
        """Return whether the folder's other build files are only meant to be run through this kind."""
        return False

    @abstractmethod
    def has_tests(self, folder: Path) -> bool: ...

    @abstractmethod
    def facts(self, folder: Path) -> dict[str, object]:
        """Return the variables of its own template."""

    def needs(self, folder: Path) -> list[Need]:
        """Return what the project declares that a default build with tests requires of the system."""
        return []

    def requirements(self, folder: Path) -> list[str]:
        """Return the Python packages that the project declares."""
        return []

    def environment(self, project: Project) -> dict[str, str]:
        return {}

    def scenario(self, project: Project, services: Services) -> str:
        import jinja2

        if not self.has_marker(folder := project.folder):
            raise UsageError(f"{folder.resolve()} has no {' or '.join(self.markers)}")
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters["quoted"] = json.dumps

        # Both sides of a change must be built alike, or the lab's own flags would be taken for its effect.
        def either(patterns: tuple[str, ...], declaration: str) -> bool:
            sides = (project.change.base, project.change.patched) if project.change else (folder,)
            return any(declares(side, patterns, declaration) for side in sides)

        asked, has_flags = services.asked, either(self.build_files, _CPU_FLAG)
        probes = has_flags and either(self.build_files, _RUNS_A_PROBE)
        return templates.get_template(f"{self.name}.yaml.j2").render(
            name=project.title,
            changed=project.change is not None,
            tests=self.has_tests(folder),
            packages=list(dict.fromkeys((*_packages(self.needs(folder), services), *asked.packages))),
            pip=list(dict.fromkeys((*(f"{one}:target" for one in self.requirements(folder)), *asked.pip))),
            env=self.environment(project),
            asks_the_cpu=probes or either(self.build_files, _ASKS_THE_CPU),
            dormant_sve=not has_flags and either(_SOURCES, _SVE_CODE),
            **self.facts(folder),
        )


def _packages(needs: list[Need], services: Services) -> Iterator[str]:
    """Yield the Debian packages for `needs`. What is left out here is named when the build misses it."""
    suite = load_definition(Scenario.model_fields["image"].default).suite or ""
    contents = Contents(services.fetcher, suite, "amd64")
    with suppress(LabError):
        for need in needs:
            found = contents.packages_with(need)
            yield from found[:1] if set(found).isdisjoint(_C_LIBRARY) else ()


def files(folder: Path, *patterns: str) -> Iterator[Path]:
    """Yield the files that match `patterns`, outside hidden folders, build trees and virtual environments."""
    for parent, folders, names in os.walk(folder):
        if parent != str(folder) and {"CMakeCache.txt", "build.ninja", "pyvenv.cfg"} & set(names):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if any(fnmatchcase(name, pattern) for pattern in patterns) and Path(parent, name).is_file():
                yield Path(parent, name)


def text_of(file: Path) -> str:
    """Return the text of a project's file, or nothing if there is none."""
    return re.sub(r"\r\n?", "\n", decode(file.read_bytes(), "replace")) if os.path.isfile(file) else ""


def declares(folder: Path, patterns: tuple[str, ...], declaration: str) -> bool:
    return any(re.search(declaration, text_of(path), re.MULTILINE) for path in files(folder, *patterns))
