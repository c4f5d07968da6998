"""Autotools projects."""

from pathlib import Path

from lab.projects.build_system import BuildSystem, declares


class Autotools(BuildSystem):
    """A project that Autotools builds."""

    name = "autotools"
    markers = ("configure.ac", "configure.in", "configure")

    def facts(self, folder: Path) -> dict[str, object]:
        return {
            "tests": declares(
                folder, ("Makefile.am", "Makefile.in", "*.mk"), r"^\s*(TESTS\s*\+?=|check(-local)?\s*:)"
            )
        }
