"""Meson projects."""

from pathlib import Path

from lab.projects.build_system import BuildSystem, declares


class Meson(BuildSystem):
    """A project that Meson builds."""

    name = "meson"
    markers = ("meson.build",)

    def facts(self, folder: Path) -> dict[str, object]:
        return {"tests": declares(folder, ("meson.build",), r"^[^#\n]*\btest\s*\(")}
