"""Checks on a scenario's parts against each other: names that must exist, and files that must be there."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lab.config.document import Key
from lab.config.fields import Selector
from lab.errors import unknown
from lab.scenario import selectors
from lab.scenario.axes import undeclared
from lab.scenario.model import CHOICES, Check, Matrix, Scenario
from lab.scenario.variables import RESERVED
from lab.sources.model import Patch, Source
from lab.targets.architectures import ARCHITECTURES, FEATURES
from lab.targets.table import Table, is_glob, matching, unknown_target

Problems = Iterator[tuple[Key, str]]
Known = Mapping[str, Iterable[str | None] | None]

_LAB_FOLDERS = ("lab", "src", "build", "out", "prefix")
_SYSTEM_FOLDERS = ("proc", "sys", "dev", "tmp", "bin", "lib", "lib64", "sbin")


def problems(scenario: Scenario, table: Table, folder: Path) -> Problems:
    if not (scenario.checks or scenario.stack or scenario.recipe):
        yield (), "there is nothing to do; add `checks` or `build`"
    if not scenario.targets:
        yield ("targets",), "the list is empty; `lab targets` shows what can go in it"
    for index, row in enumerate(scenario.targets):
        if not row.is_definition and not matching(row.name, table):
            yield ("targets", index), unknown_target(row.name, table)
    for name, source in scenario.sources.items():
        yield from _source(("sources", name), source, folder)
    for name in scenario.recipe.paths if scenario.recipe else ():
        if name.startswith(("./", "../", "/")):  # Any other may be a name that the recipe's tool knows.
            yield from _file(("recipe",), name, folder)
    yield from _variables(("env",), scenario.env)
    yield from _matrix(("matrix",), scenario.matrix, scenario.matrix.axes, table)
    yield from _change(scenario, folder)
    yield from _choices(scenario)
    yield from _builds(scenario)
    yield from undeclared(scenario)
    for name, where in scenario.mounts.items():
        parts = Path(where).parts
        if len(parts) < 2 or parts[0] != "/" or ".." in parts or parts[1] in _LAB_FOLDERS + _SYSTEM_FOLDERS:
            yield ("mounts", name), f"`{where}` can't hold a mount; give a path of its own, such as /data"
    seen = set()
    for index, check in enumerate(scenario.checks):
        if check.name in seen:
            yield ("checks", index, "name"), f"there is already a check `{check.name}`; rename one"
        seen.add(check.name)
        yield from _check(("checks", index), check, scenario, table)


def _names(key: Key, what: str, used: Iterable[str], known: Iterable[str]) -> Problems:
    choices = list(known)
    for index, name in enumerate(used):
        if name not in choices:
            yield (*key, index), unknown(what, name, choices)


def _file(key: Key, name: str, folder: Path) -> Problems:
    if "://" not in name and not (folder / Path(name).expanduser()).exists():
        yield key, f"there is no `{name}`; paths start from the scenario's folder"


def _patches(key: Key, patches: Iterable[Patch], folder: Path) -> Problems:
    for index, patch in enumerate(patches):
        yield from _file((*key, index), patch.file, folder)


def _source(key: Key, source: Source, folder: Path) -> Problems:
    if source.path is not None:
        yield from _file((*key, "path"), source.path, folder)
    yield from _patches((*key, "patches"), source.patches, folder)


def _variables(key: Key, names: Iterable[str]) -> Problems:
    for name in names:
        if name in RESERVED:
            yield (*key, name), f"the lab sets `{name}` itself; use another name"


def _change(scenario: Scenario, folder: Path) -> Problems:
    change = scenario.change
    if change is None:
        return
    if not (change.patches or change.env or change.sources or change.both):
        yield ("change",), "the change is empty; add `patches`, `env` or `sources`, or remove it"
    for part, entries in (("patches", change.patches), ("sources", change.sources)):
        for name in entries:
            if name not in scenario.sources and not scenario.recipe:  # A recipe brings sources of its own.
                yield ("change", part, name), unknown("source", name, scenario.sources)
    for name, patches in change.patches.items():
        yield from _patches(("change", "patches", name), patches, folder)
    for name, source in change.sources.items():
        yield from _source(("change", "sources", name), source, folder)
    yield from _variables(("change", "env"), change.env)


def _choices(scenario: Scenario) -> Problems:
    for key, axis in CHOICES.items():
        own, changed = getattr(scenario, key), scenario.change and getattr(scenario.change, key)
        if own and scenario.matrix.axes.get(axis, own) != own:
            yield ("matrix", axis), f"`{key}` sets this axis; keep one of the two"
        elif changed and axis in scenario.matrix.axes:
            yield ("change", key), f"{axis} is an axis, which this would replace; name one `{key}` for base"
        if (own or changed) and axis in scenario.env:
            yield ("env", axis), f"`{key}` sets this variable; remove it here"


def _builds(scenario: Scenario) -> Problems:
    if scenario.build and scenario.builds:
        yield ("builds",), "`build` is short for one entry of `builds`; keep one of the two"
    if scenario.recipe and scenario.stack:
        yield ("recipe",), "a recipe takes the place of `build` and `builds`; keep one of them"
    earlier: list[str] = []
    for name, build in scenario.builds.items():
        key = ("builds", name)
        yield from _names((*key, "sources"), "source", build.sources, scenario.sources)
        yield from _names((*key, "axes"), "axis", build.axes, scenario.matrix.axes)
        yield from _names((*key, "needs"), "build", build.needs, scenario.builds)
        yield from _variables((*key, "env"), build.env)
        if not build.steps:
            yield (*key, "steps"), "the list is empty; add a step, or remove the build"
        for need in build.needs:
            if need in scenario.builds and need not in earlier:
                yield (*key, "needs"), f"`{need}` must be listed before `{name}`, which needs it"
            elif need in earlier and build.arch == "host" and scenario.builds[need].arch != "host":
                yield (*key, "needs"), f"a host build can't need `{need}`, which is built for the target"
        earlier.append(name)


def _matrix(key: Key, matrix: Matrix, axes: Known, table: Table) -> Problems:
    yield from _variables(key, matrix.axes)
    for axis, values in matrix.axes.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", axis):
            yield (*key, axis), "an axis is a variable; name it with letters, digits and _"
        if axis in selectors.KEYS:
            yield (*key, axis), f"selectors use the name `{axis}`; call the axis something else"
        if len(set(values)) < len(values):
            yield (*key, axis), "a value is listed twice; remove one"
    for index, selector in enumerate(matrix.exclude):
        yield from _selector((*key, "exclude", index), selector, axes, table)


def _check(key: Key, check: Check, scenario: Scenario, table: Table) -> Problems:
    axes = scenario.matrix.axes | check.matrix.axes
    for axis in check.matrix.axes.keys() & scenario.matrix.axes.keys():
        yield (*key, "matrix", axis), f"`{axis}` is already an axis of the scenario; rename one"
    yield from _matrix((*key, "matrix"), check.matrix, axes, table)
    yield from _variables((*key, "env"), check.env)
    if check.build and check.build not in scenario.stack and not scenario.recipe:
        yield (*key, "build"), unknown("build", check.build, scenario.stack)
    yield from _names((*key, "expect_isa"), "feature", check.expect_isa, FEATURES)
    for selector in check.only:
        yield from _selector((*key, "only"), selector, axes, table)
    for xfail in check.xfail:
        for selector in xfail.when:
            yield from _selector((*key, "xfail", "when"), selector, axes, table)
    if (against := check.kind.reference()) is not None:
        where = (*key, check.kind.key, "against")
        yield from _selector(where, against, axes, table)
        for name, patterns in against.items():
            if len(patterns) > 1 or name in ("feature", "native") or is_glob(patterns[0] or ""):
                yield (*where, name), "`against` picks one cell: give one target, arch, side or axis value"


def _selector(key: Key, selector: Selector, axes: Known, table: Table) -> Problems:
    known: Known = {
        "target": None,
        "arch": ARCHITECTURES,
        "feature": FEATURES,
        "side": ("base", "patched"),
        "native": selectors.BOOLEANS,
        **axes,
    }
    for name, patterns in selector.items():
        if name not in known:
            yield (*key, name), unknown("selector key", name, known)
            continue
        values = known[name]
        for pattern in patterns:
            word = (pattern or "").lower() if name == "native" else pattern
            if values is None:
                if not matching(pattern or "", table):
                    yield (*key, name), unknown_target(pattern or "null", table)
            elif not any(selectors.value_matches(word, value) for value in values):
                yield (*key, name), unknown(name, pattern or "null", (value or "null" for value in values))
