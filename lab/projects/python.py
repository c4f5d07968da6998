"""Python projects."""

import re
from pathlib import Path

from lab.projects import requirements
from lab.projects.build_system import BuildSystem, files, text_of
from lab.projects.kind import Project
from lab.sources.revision import last_tag

_NATIVE = ("CMakeLists.txt", "meson.build", "configure.ac", "configure.in", "configure")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SETTINGS = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg")
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")


class Python(BuildSystem):
    """A project that pip installs and pytest tests."""

    name = "python"
    markers = ("pyproject.toml", "setup.py", "setup.cfg")
    build_files = (*markers, "meson.build", "CMakeLists.txt", "*.cmake")

    def takes_folder(self, folder: Path) -> bool:
        if any((folder / name).is_file() for name in _NATIVE):
            return requirements.drives_native_build(folder)
        has_makefile = any((folder / name).is_file() for name in _MAKEFILES)
        return requirements.is_package(folder) if has_makefile else self.has_marker(folder)

    def drives_the_others(self, folder: Path) -> bool:
        return requirements.drives_native_build(folder)

    def has_tests(self, folder: Path) -> bool:
        return (requirements.is_package(folder) or self.takes_folder(folder)) and bool(_test_paths(folder))

    def facts(self, folder: Path) -> dict[str, object]:
        configured = any(re.search(r"(?m)^\s*testpaths\s*=", text_of(folder / name)) for name in _SETTINGS)
        settings = "\n".join(text_of(folder / name) for name in self.markers)
        compiled = re.search(r"\bext[_-]modules\b|\bcffi_modules\b", settings) is not None
        return {"paths": [] if configured else _test_paths(folder), "compiled": compiled}

    def requirements(self, folder: Path) -> list[str]:
        return requirements.requirements(folder)

    def environment(self, project: Project) -> dict[str, str]:
        """Sources come without their git history, so a version that comes from there has to be given."""
        folder = project.folder
        settings = "\n".join(text_of(folder / name) for name in self.markers)
        if (folder / "PKG-INFO").is_file() or not re.search(r"[_-]scm|hatch-vcs", settings):
            return {}
        own = Path(project.names[0]) if project.names else folder
        logs = sorted(path for path in folder.iterdir() if path.name.upper().startswith(("CHANGE", "NEWS")))
        known = (last_tag(own) if own.is_dir() else "", *(text_of(log)[:2000] for log in logs))
        # Tests skip themselves in old versions, so the last resort is a high one.
        version = next((found[0] for text in known if (found := _VERSION.search(text))), "9999.0.0")
        return {"SETUPTOOLS_SCM_PRETEND_VERSION": version}


def _test_paths(folder: Path) -> list[str]:
    """Return the folders and files that hold the project's own tests, and not those of what it bundles."""
    own, others = [], []
    for file in files(folder, "test_*.py", "*_test.py", "test.py", "tests.py"):
        parts = file.relative_to(folder).parts
        package = next((n for n in (1, 2) if folder.joinpath(*parts[:n], "__init__.py").is_file()), None)
        is_collected = file.name not in ("test.py", "tests.py")
        if not is_collected:
            if re.search(r"(?m)^\s*def test", text_of(file)) and (len(parts) <= 2 or package):
                own.append("/".join(parts))
        elif parts[0] in ("tests", "test", "testing") or len(parts) == 1:
            own.append(parts[0])
        elif package == 1 or (package and parts[0] in ("src", "lib", "python")):
            own.append("/".join(parts[:package]))
        elif parts[0] != "build":
            others.append("/".join(parts[:-1]))
    found = [path for path in own if not path.startswith(("bench", "example", "doc"))] or own or others
    return list(dict.fromkeys(found))
