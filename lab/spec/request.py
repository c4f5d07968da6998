"""What the command line asks for beyond the scenario, and the cells that it selects."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lab.checks import instruments
from lab.errors import UsageError, unknown
from lab.results.model import FailOn, Side
from lab.scenario.load import Loaded
from lab.scenario.model import Scenario
from lab.spec.model import Selection
from lab.targets.table import Table, matching, unknown_target


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asks for beyond the scenario. Paths start from the current folder."""

    targets: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    skipped_cases: tuple[str, ...] = ()
    side: Side | None = None
    axes: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    patches: tuple[str, ...] = ()
    """`FILE` or `SOURCE=FILE`. They replace the scenario's change."""
    pulls: tuple[str, ...] = ()
    """`[SOURCE=]URL[@COMMIT]`. They replace the change too."""
    trust_pulls: bool = False
    sources: Mapping[str, Path] = field(default_factory=dict)
    """Folders that replace the scenario's sources."""
    seed: int | None = None
    fail_on: FailOn = "failure"
    incremental: bool = False
    shard: str | None = None
    """`I/N`: only the I-th of N parts."""
    times: str | None = None
    """An earlier run, by whose times the work is divided."""
    kind: str | None = None
    """The kind of project to take a folder for, if it could be several."""
    instruments: tuple[str, ...] = ()
    """Those to add to the scenario's. `none` turns them all off."""
    infer: bool = True
    """Whether a result may be taken from another CPU, where it can't differ."""
    dependencies: str | None = None
    """Replaces a recipe's `dependencies`."""
    upstream_tests: bool = False
    """Run the tests that a recipe itself does not."""
    allow_fetch: bool = False
    """Give an easyconfig's Bazel the network, in a step of its own."""
    base: str | None = None
    """A git revision. The change is then the working tree against it."""
    packages: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    """Added to the scenario's own, as `packages` are."""
    defines: tuple[str, ...] = ()
    """`NAME=VALUE`, for CMake or Meson. This and the next three are for a project with no scenario."""
    build_options: tuple[str, ...] = ()
    native: bool = False
    """Build each target for its own CPU."""
    preset: str | None = None
    test_command: str | None = None


def select(request: Request, scenarios: Iterable[Scenario], table: Table, within: Selection) -> Selection:
    """Return `within`, narrowed by `request`. Raises UsageError for a name that means nothing."""
    scenarios = list(scenarios)
    checks = [check for scenario in scenarios for check in scenario.checks]
    names = [check.name for check in checks]
    axes: dict[str, set[str | None]] = {}
    for axis, values in (item for scenario in scenarios for item in scenario.axes):
        axes.setdefault(axis, set(within.axes.get(axis, ()))).update(values)
    problems = [f"--target: {unknown_target(p, table)}" for p in request.targets if not matching(p, table)]
    problems += [
        f"--check: {unknown('check', pattern, names)}"
        for pattern in request.checks
        if not any(fnmatchcase(name, pattern) for name in names)
    ]
    problems += [f"--set: {unknown('axis', axis, axes)}" for axis in request.axes if axis not in axes]
    problems += [
        f"--instrument: {unknown('instrument', name, instruments.NAMES)}"
        for name in request.instruments
        if name not in instruments.NAMES
    ]
    if problems:
        raise UsageError("\n".join(problems))
    return Selection(
        targets=request.targets or within.targets,
        checks=request.checks or within.checks,
        cases=request.cases or within.cases,
        skipped_cases=(*within.skipped_cases, *request.skipped_cases),
        infers=request.infer and within.infers,
        side=request.side or within.side,
        axes=within.axes | {axis: _values(given, axes[axis]) for axis, given in request.axes.items()},
        instruments=request.instruments
        if instruments.NONE in request.instruments
        else (*within.instruments, *request.instruments),
    )


def with_additions(loaded: Loaded, request: Request) -> Loaded:
    """Return `loaded` with the packages and flags of `request`. They go in its document, for a replay."""
    document = dict(loaded.document)
    for option, key in (("--package", "packages"), ("--pip", "pip")):
        for name in getattr(request, key):
            if not re.fullmatch(r"[A-Za-z0-9].*", name):
                raise UsageError(f"{option}: `{name}` is not the name of a package")
        if added := getattr(request, key):
            document[key] = list(dict.fromkeys((*getattr(loaded.scenario, key), *added)))
    if request.native:
        env = {**loaded.scenario.env, "LAB_CPU_FLAGS": "-march=native"}
        document |= {"build_per": "target", "env": env}
    if document == loaded.document:
        return loaded
    return replace(loaded, document=document, scenario=Scenario.model_validate(document))


def _values(given: Iterable[str | None], known: set[str | None]) -> tuple[str | None, ...]:
    """Split `given` at commas, unless it is a value that the axis has, such as `-Wl,-O1`."""
    values: list[str | None] = []
    for text in given:
        words = [text] if text is None or text in known else text.split(",")
        values += [None if word == "null" and word not in known else word for word in words]
    return tuple(dict.fromkeys(values))
