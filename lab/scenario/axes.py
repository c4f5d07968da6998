"""Follow an axis through a scenario's variables, to find one that changes no build and no check."""

from collections.abc import Iterator, Sequence

from lab.config.document import Key
from lab.results.model import BuildResult
from lab.scenario.model import CHOICES, Build, Scenario
from lab.scenario.variables import mentioned

# Build tools read these without a step naming them.
_COMPILER_VARIABLES = {"CC", "CXX", "FC", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "FCFLAGS", "LDFLAGS"}


def undeclared(scenario: Scenario) -> Iterator[tuple[Key, str]]:
    """Yield a problem for each axis that is meant for a build, and that no build declares."""
    for axis, build, names in _missed_by_builds(scenario):
        # A check that compiles with these variables itself may be all that the axis is for.
        if not names & _read_by_checks(scenario):
            fix = f"add it to `axes` of `{build}`"
            yield ("matrix", axis), f"no build declares it, so its values would be one build; {fix}"


def _missed_by_builds(scenario: Scenario) -> Iterator[tuple[str, str, set[str]]]:
    """Yield each axis that no build declares, with a build that would read it, and by which variables."""
    declared = {axis for build in scenario.stack.values() for axis in build.axes}
    for axis, values in scenario.matrix.axes.items():
        for name, build in reversed(scenario.stack.items()) if axis not in declared and values[1:] else ():
            if names := reaching(scenario, axis, build):
                yield axis, name, names
                break


def reaching(scenario: Scenario, axis: str, build: Build) -> set[str]:
    """Return the variables by which `build` would read `axis`."""
    return _derived_variables(scenario, axis) & (_read_by(build) | _COMPILER_VARIABLES)


def idle_axes(scenario: Scenario, builds: Sequence[BuildResult]) -> Iterator[str]:
    """Yield a note for each axis that left the `builds` the same, and that no check names."""
    for axis, name, _ in _missed_by_builds(scenario) if builds else ():
        yield f"The build {name} does not declare {axis}, so all its values share one build."
    for axis in _unread_by_checks(scenario) if builds else ():
        made: dict[str, list[str | None]] = {}
        for build in (build for build in builds if axis in build.axes):
            others = {name: value for name, value in build.axes.items() if name != axis}
            key = repr((build.name, build.arch, build.target, build.side, others))
            made.setdefault(key, []).append(build.contents)
        if all(len(contents) > 1 and len(set(contents)) == 1 and contents[0] for contents in made.values()):
            yield (
                f"The values of {axis} give the same programs, and no check names it. "
                f"Its cells differ only if a program reads ${axis} when it runs."
            )


def _unread_by_checks(scenario: Scenario) -> list[str]:
    """Return the axes with several values that no check names, by itself or through `env`."""
    read = _read_by_checks(scenario)
    chosen = {axis for key, axis in CHOICES.items() if getattr(scenario, key)}
    axes = [axis for axis, values in scenario.matrix.axes.items() if values[1:] and axis not in chosen]
    return [axis for axis in axes if not _derived_variables(scenario, axis) & read]


def _derived_variables(scenario: Scenario, axis: str) -> set[str]:
    """Return `axis` and the variables whose values are made from it."""
    names = {axis}
    for name, value in [*scenario.env.items(), *(scenario.change.env.items() if scenario.change else ())]:
        names |= {name} if mentioned(value or "") & names else set()
    return names


def _read_by(build: Build) -> set[str]:
    return {name for text in build.code for name in mentioned(text)}


def _read_by_checks(scenario: Scenario) -> set[str]:
    return {name for check in scenario.checks for name in check.variables_read}
