"""A folder with no scenario: choose its build systems, survey them, and write the scenario."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lab.errors import UsageError
from lab.projects import requirements
from lab.projects.autotools import Autotools
from lab.projects.build_system import BuildSystem
from lab.projects.cargo import Cargo
from lab.projects.cmake import CMake
from lab.projects.cpu_flags import dormant_sve
from lab.projects.folder_scenario import Half, scenario_text
from lab.projects.go import Go
from lab.projects.kind import SCENARIO_FILE, Project, ProjectKind, Services
from lab.projects.make import Make
from lab.projects.meson import Meson
from lab.projects.package_manager import PackageManager
from lab.projects.python import Python
from lab.projects.survey import Surveyor
from lab.scenario.load import Loaded, load

_PYTHON, _MAKE = Python(), Make()
SYSTEMS: tuple[BuildSystem, ...] = (CMake(), Meson(), Autotools(), _MAKE, Cargo(), Go(), _PYTHON)


def manager_of(manifest: str) -> PackageManager | None:
    """Return the package manager that reads the file at the path `manifest`."""
    managers = filter(None, (system.manager for system in SYSTEMS))
    return next((one for one in managers if Path(manifest).name in one.manifests), None)


def systems_in(folder: Path) -> list[BuildSystem]:
    """Return the build systems that `folder` has files of, the likeliest first."""
    found = [system for system in SYSTEMS if system.has_marker(folder)]
    if _PYTHON not in found:
        return found
    only_chores = (
        found[0] is _MAKE and not any(one.manager for one in found) and requirements.is_package(folder)
    )
    return [_PYTHON, *found[:-1]] if only_chores or requirements.drives_native_build(folder) else found


def build_folder(folder: Path, systems: Sequence[BuildSystem] = SYSTEMS) -> str | None:
    """Return where `folder` has the files of one of `systems`. A library of headers only builds its tests."""
    for below in ("", "test", "tests"):
        if any(
            one.has_marker(folder / below)
            for one in systems
            if not below or not (one is _PYTHON or one.manager)
        ):
            return below
    return None


@dataclass(frozen=True)
class Folder(ProjectKind):
    """A project that one of `SYSTEMS` builds, or that has a Python package beside such a build."""

    only: BuildSystem | None = None
    """The one that `--kind` chose."""

    def takes_folder(self, folder: Path) -> bool:
        return self._below(folder) is not None

    def _below(self, folder: Path) -> str | None:
        return build_folder(folder, [self.only] if self.only else SYSTEMS)

    def scenario(self, project: Project, services: Services) -> str:
        requirements.check_syntax(project.folder)
        surveyor = Surveyor(project, services, below=self._below(project.folder) or "")
        halves = _tried_with_sve(self._halves(surveyor), surveyor)
        return scenario_text(surveyor, halves, halves, self._unbuilt(surveyor, halves))

    def scenarios(
        self, base: Project, patched: Project, services: Services, guard: Callable[[Loaded, Loaded], None]
    ) -> tuple[str, str]:
        first = Surveyor(base, services, below=self._below(base.folder) or "")
        before = self._halves(first)
        trusted = load(base.folder / SCENARIO_FILE, scenario_text(first, before, before))
        addresses = frozenset(address for half in before for address in half.survey.addresses)
        guarded = replace(patched, guard=lambda loaded: guard(loaded, trusted))
        second = Surveyor(guarded, services, addresses, self._below(patched.folder) or "")
        after = self._halves(second, before)
        before, after = _completed(before, after, first), _completed(after, before, second)
        both = [*_tried_with_sve(before, first), *_tried_with_sve(after, second)]
        return scenario_text(first, before, both), scenario_text(
            second, after, both, self._unbuilt(second, after)
        )

    def _unbuilt(self, surveyor: Surveyor, halves: Sequence[Half]) -> list[BuildSystem]:
        """Return the build systems of the languages that the project has, and that `halves` leave out."""
        built = {name.partition("-")[0] for half in halves for name in half.part.tooling.toolchains}
        found = () if self.only else systems_in(surveyor.folder)
        return [one for one in found if one.manager and one.manager.family.name not in built]

    def _halves(self, surveyor: Surveyor, on_base: Sequence[Half] = ()) -> list[Half]:
        folder = surveyor.project.folder / surveyor.below
        if self.only and not self.only.has_marker(folder):
            raise UsageError(f"{folder.resolve()} has no {' or '.join(self.only.markers)}")
        systems = [self.only] if self.only else systems_in(surveyor.folder) or systems_in(folder)
        if not systems:
            raise UsageError("the change leaves nothing that the lab can build")
        # Beside a language's own tool, a Makefile that compiles no C only calls that.
        if (
            _MAKE in systems
            and any(one.manager for one in systems)
            and not _MAKE.compiles(_MAKE.survey(surveyor))
        ):
            systems.remove(_MAKE)
        systems = _as_asked(systems, surveyor.services)
        asked = surveyor.services.asked
        if self.only or asked.test_command or asked.build_options:
            return [_half(systems[0], surveyor)]
        # Or a change that breaks one build system's tests would have another's run instead.
        kept = [half.system for half in on_base if half.part.checks and half.system in systems]
        compiled = [system for system in dict.fromkeys((*kept, *systems)) if system is not _PYTHON]
        if systems[0] is _PYTHON:
            return [*_beside_python(compiled, surveyor, kept), _half(_PYTHON, surveyor)]
        main = _first_with_tests(compiled, surveyor, kept)
        if _PYTHON.package_in(surveyor.folder) is None:
            return [main]
        return [main, _half(_PYTHON, surveyor)]


def _as_asked(systems: list[BuildSystem], services: Services) -> list[BuildSystem]:
    """Return those of `systems` that the user's options are for."""
    asked = services.asked
    for define in (define for define in asked.defines if "=" not in define[1:]):
        raise UsageError(f"-D {define}: write it as NAME=VALUE")
    if asked.preset and not (systems := [one for one in systems if isinstance(one, CMake)]):
        raise UsageError("--preset is for CMake projects")
    if asked.defines and not (systems := [one for one in systems if one.takes_defines]):
        raise UsageError(
            "-D is for CMake and Meson", hint="Give configure, make, pip, Cargo or Go a --build-option."
        )
    return systems


def _half(system: BuildSystem, surveyor: Surveyor) -> Half:
    survey = system.survey(surveyor)
    return Half(system, survey, system.part(survey, surveyor))


def _tried_with_sve(halves: list[Half], surveyor: Surveyor) -> list[Half]:
    return [replace(half, sve=dormant_sve(half.system, half.survey, surveyor)) for half in halves]


def _first_with_tests(systems: list[BuildSystem], surveyor: Surveyor, kept: list[BuildSystem]) -> Half:
    """Return the first system that declares tests or is in `kept`; else the first with guessed tests."""
    tried = []
    for system in systems:
        tried.append(half := _half(system, surveyor))
        declares_tests = half.part.checks and not half.part.guesses_tests
        if system in kept or (declares_tests and (half.survey.answer.ok or len(tried) == 1)):
            return half
    return next((half for half in tried if half.part.guesses_tests), tried[0])


def _beside_python(systems: list[BuildSystem], surveyor: Surveyor, kept: list[BuildSystem]) -> list[Half]:
    """Return the other build of a Python project, if that works without pip and has tests of its own."""
    for system in systems[:1]:
        half = _half(system, surveyor)
        is_build = half.survey.answer.ok and (system is not _MAKE or _MAKE.compiles(half.survey))
        if system in kept or (is_build and half.part.checks and system.has_own_tests(surveyor)):
            return [half]
    return []


def _completed(halves: list[Half], others: list[Half], surveyor: Surveyor) -> list[Half]:
    """Build and test a side that could not be configured like the other, so that the two compare."""
    surveys = {other.system: other.survey for other in others if other.survey.answer.ok}

    def completed(half: Half) -> Half:
        if half.survey.answer.ok or not (other := surveys.get(half.system)):
            return half
        survey = half.survey.model_copy(update={"answer": other.answer, "below": other.below})
        return replace(half, survey=survey, part=half.system.part(survey, surveyor))

    return list(map(completed, halves))
