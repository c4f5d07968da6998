"""Easyconfigs, and pull requests of easyconfigs or easyblocks."""

import re
from pathlib import Path

from lab.errors import UsageError
from lab.projects.kind import Project, RecipeKind, Services, Trees
from lab.projects.recipes.eb_builds import expand
from lab.projects.recipes.eb_changes import changed_easyconfigs, refuse_untouched
from lab.projects.recipes.eb_survey import EASYBLOCKS, EASYCONFIGS, Toolbox
from lab.projects.recipes.expansion import Document, scenario_text
from lab.scenario.load import Loaded
from lab.scenario.recipes.easybuild import Easyconfigs


class EasyBuild(RecipeKind[Easyconfigs]):
    """One or more easyconfigs, each built by the real `eb`."""

    model = Easyconfigs
    name = model.key
    takes_several = True

    def takes_name(self, name: str) -> bool:
        return name.lower().endswith(".eb")

    def takes_folder(self, folder: Path) -> bool:
        return (folder / EASYCONFIGS).is_dir() or (folder / EASYBLOCKS).is_dir()

    def rank(self, folder: Path, *, in_git: bool) -> int:
        return 1

    def scenario(self, project: Project, services: Services) -> str | None:
        names = [name for name in dict.fromkeys(project.names) if self.takes_name(name)]
        title = "easyconfigs" if len(names) > 1 else re.sub(r"(?i)\.eb$", "", project.title)
        if project.change:
            return self._of_change(title, names, project.folder, project.change, services)
        if not names:
            raise UsageError(
                f"{project.folder} has many easyconfigs",
                hint="Name some, or give --base to test the changed ones.",
            )
        return scenario_text(title, {"easybuild": names})

    def _of_change(
        self, title: str, names: list[str], side: Path, change: Trees, services: Services
    ) -> str | None:
        if not self.takes_folder(change.patched):
            raise UsageError(
                "the change is neither to easyconfigs nor to easyblocks",
                hint="To test a change to the software itself, give it with --patch.",
            )
        if not (change.patched / EASYCONFIGS).is_dir():
            if not names:
                raise UsageError(
                    "a change to easyblocks is tested with easyconfigs that use them",
                    hint="Name some: lab run NAME.eb --pr URL",
                )
            own = [str(Path(name).resolve()) if Path(name).is_file() else name for name in names]
            refuse_untouched(own, change, services)
            return scenario_text(title, {"easybuild": own, "easyblocks": "."})
        changed = changed_easyconfigs(change, services)
        if names:
            toolbox, top = Toolbox(services, easyconfigs=change.patched), change.patched.resolve()
            # The change's own version of each, even if the user has a file of that name.
            paths = [toolbox.locate(Path(name).name, top).relative_to(top) for name in names]
        elif not (paths := changed):
            raise UsageError("the change touches no easyconfig, and no patch that one uses")
        present = [str(path) for path in paths if (side / path).is_file()]
        recipe: Document = {"easybuild": present, "easyconfigs": "."}
        # A stand-in for one of these would keep the change from being tested.
        if others := [path.name for path in changed if path not in paths]:
            recipe["build"] = others
        return scenario_text(title, recipe) if present else None

    def expand(self, recipe: Easyconfigs, loaded: Loaded, services: Services) -> Loaded:
        return expand(loaded, recipe, services)
