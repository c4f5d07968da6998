"""Python projects."""

from pathlib import Path

from lab.projects import requirements
from lab.projects.build_system import BuildSystem, files

_NATIVE = ("CMakeLists.txt", "meson.build", "configure.ac", "configure.in", "configure")


class Python(BuildSystem):
    """A project that pip installs and pytest tests."""

    name = "python"
    markers = ("pyproject.toml", "setup.py", "setup.cfg")

    def takes_folder(self, folder: Path) -> bool:
        native = any((folder / name).is_file() for name in _NATIVE)
        return self.has_marker(folder) and (not native or requirements.drives_native_build(folder))

    def facts(self, folder: Path) -> dict[str, object]:
        found = [path.relative_to(folder).parts[0] for path in files(folder, "test_*.py", "*_test.py")]
        usual = [name for name in ("tests", "test") if name in found]
        tests = f"$SRC/project/{usual[0]}" if usual else "$SRC/project" if found else None
        return {"tests": tests, "requirements": requirements.requirements(folder)}
