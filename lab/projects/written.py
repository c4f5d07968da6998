"""A folder that has a scenario of its own."""

from pathlib import Path

from lab.errors import UsageError
from lab.projects.kind import SCENARIO_FILE, Project, ProjectKind, Services
from lab.system.text import decode


class Written(ProjectKind):
    """A folder with a `scenario.yaml`, such as `lab init` leaves for the user to edit."""

    name = "scenario"

    def takes_folder(self, folder: Path) -> bool:
        return (folder / SCENARIO_FILE).is_file()

    def rank(self, folder: Path, *, in_git: bool) -> int:
        return 2

    def scenario(self, project: Project, services: Services) -> str:
        file = project.folder / SCENARIO_FILE
        if not file.is_file():
            raise UsageError(f"{project.folder} has no {SCENARIO_FILE}")
        if project.change and not file.resolve().is_relative_to(project.folder.resolve()):
            raise UsageError(f"{SCENARIO_FILE} is a link that leads out of the repository")
        return decode(file.read_bytes(), "replace")
