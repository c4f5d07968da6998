"""What the kinds that are build systems share: each is found by a file, and has a template."""

import json
import os
import re
from abc import abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar

from lab.errors import UsageError
from lab.projects.kind import Kind, Project, Services
from lab.system.text import decode


class BuildSystem(Kind):
    """A kind whose scenario is `templates/NAME.yaml.j2`, filled in from the project's files."""

    markers: ClassVar[tuple[str, ...]]
    """The files of which such a project's top folder has one."""

    def takes_folder(self, folder: Path) -> bool:
        return self.has_marker(folder)

    def has_marker(self, folder: Path) -> bool:
        return any((folder / name).is_file() for name in self.markers)

    @abstractmethod
    def facts(self, folder: Path) -> dict[str, object]:
        """Return the template's variables. None of the project's code is run to find them."""

    def scenario(self, project: Project, services: Services) -> str:
        import jinja2

        if not self.has_marker(project.folder):
            raise UsageError(f"{project.folder.resolve()} has no {' or '.join(self.markers)}")
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters["quoted"] = json.dumps
        template = templates.get_template(f"{self.name}.yaml.j2")
        return template.render(name=project.title, **self.facts(project.folder))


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


def declares(folder: Path, patterns: tuple[str, ...], declaration: str) -> bool:
    return any(
        re.search(declaration, decode(path.read_bytes(), "replace"), re.MULTILINE)
        for path in files(folder, *patterns)
    )
