"""Autotools projects, and others that have a `configure` script."""

import re
import shlex
from pathlib import Path

from lab.projects.build_system import (
    BuildSystem,
    Part,
    command,
    files,
    loses_asserts,
    suite,
    text_of,
    users_words,
)
from lab.projects.make import COPY, in_folder, test_command
from lab.projects.survey import Question, Survey, Surveyor

_BOOTSTRAP = ("autogen.sh", "bootstrap", "bootstrap.sh")


class Autotools(BuildSystem):
    """A project that `./configure` and `make` build."""

    name = "autotools"
    markers = ("configure.ac", "configure.in", "configure")
    build_files = (*markers[:2], "*.am", "*.mk", "*.m4")

    def survey(self, surveyor: Surveyor) -> Survey:
        settings = {"generate": _generate(surveyor)}
        return surveyor.survey(Question(self.name, users_words(surveyor, self), settings))

    def part(self, survey: Survey, surveyor: Surveyor) -> Part:
        answer, said, within = survey.answer, survey.answer.details, surveyor.within
        there, make = f"cd {shlex.quote(within)} && " if within else "", command("make", in_folder(within))
        steps = {"copy": COPY}
        if generate := _generate(surveyor):
            steps["autoreconf"] = there + generate
        steps["configure"] = command(f"{there}./configure", [*answer.options, *users_words(surveyor, self)])
        steps["compile"] = f"{make} -j $JOBS"
        # A hand-written Makefile may not state all its dependencies.
        if not (surveyor.folder / "Makefile.am").is_file():
            steps["compile"] += f" || {make}"
        checks = []
        if said.get("has_harness", not answer.ok):
            checks.append(suite(f"{make} -k check VERBOSE=1", "automake"))
            # A rule of the project's own runs tests whatever TESTS says, and those must not run in the build.
            if not said.get("has_own_rules"):
                steps["compile tests"] = f"{make} -j $JOBS check TESTS="
        elif said.get("has_own_rules"):
            checks.append(suite(f"{make} -k check", "make"))
        elif run := test_command(said, surveyor.folder, within):
            checks.append(suite(run, "make"))
        return Part(
            steps=steps, checks=tuple(checks), runs_make=True, loses_asserts=loses_asserts(survey, surveyor)
        )


def _generate(surveyor: Surveyor) -> str | None:
    """Return the command that makes `configure`, unless the one that came with the project is to be used."""
    folder = surveyor.folder
    code = text_of(folder / "configure.ac") or text_of(folder / "configure.in")
    is_shipped = (folder / "configure").is_file()
    if not code or (is_shipped and not _is_outdated(surveyor)):
        return None
    if not is_shipped and (script := next((name for name in _BOOTSTRAP if (folder / name).is_file()), None)):
        return f"NOCONFIGURE=1 bash ./{script}"
    headers = re.findall(r"\bA[CM]_CONFIG_HEADERS?\(\s*\[?([\w./-]+)(?::([\w./-]+))?", code)
    templates = (text_of(folder / (template or f"{header}.in")) for header, template in headers[:1])
    is_handwritten = any(text and "autoheader" not in text[:300] for text in templates)
    return f"{'AUTOHEADER=true ' if is_handwritten else ''}autoreconf --force --install"


def _is_outdated(surveyor: Surveyor) -> bool:
    """Return whether the change edits what `configure` is made from. Both sides then make it again."""
    if not (change := surveyor.project.change):
        return False

    def inputs(side: Path) -> dict[Path, str]:
        found = files(side, "configure.ac", "configure.in", "*.am", "*.m4")
        return {file.relative_to(side): text_of(file) for file in found}

    return inputs(change.base) != inputs(change.patched)
