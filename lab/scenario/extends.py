"""`extends`: lay a scenario's keys over those of another."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab.config.places import bundled
from lab.scenario.axes import reaching
from lab.scenario.model import Scenario
from lab.scenario.recipes import RECIPES

Values = dict[str, Any]

_NOT_INHERITED = ("name", "description")
_ADDED = ("packages", "pip", "conda")
_BY_NAME = ("env", "matrix", "limits")
_PLACE = ("url", "git", "ref", "debian", "path", "sha256", "from")


def extended(parent: Values, scenario: Scenario, own: Values) -> Values:
    """Return the document `own` on top of `parent`, which is the document of `scenario`.

    What is malformed in `own` is passed on as it is, for validation to report.
    """
    inherited = {key: value for key, value in parent.items() if key not in _NOT_INHERITED}
    if scenario.build:
        # In full, so that the build stays the same one whatever sources and axes are added.
        whole = {"sources": list(scenario.sources), "axes": list(scenario.matrix.axes)}
        inherited["builds"] = {"build": whole | {"steps": inherited.pop("build")}}
    merged = inherited | own
    for key in inherited.keys() & own.keys():
        if key in _ADDED:
            merged[key] = _listed(own[key]) + [x for x in _listed(parent[key]) if x not in _listed(own[key])]
        elif key in _BY_NAME:
            merged[key] = _over(inherited[key], own[key])
        elif key in ("sources", "builds"):
            merged[key] = _entries(inherited[key], own[key], _source if key == "sources" else _build)
    builds, sources, matrix = (merged.get(key) or {} for key in ("builds", "sources", "matrix"))
    if "build" in own and builds and all(isinstance(part, dict) for part in (builds, sources, matrix)):
        earlier = {name: build for name, build in builds.items() if name != "build"}
        seen = {"sources": list(sources), "axes": [axis for axis in matrix if axis != "exclude"]}
        merged["builds"] = earlier | {"build": seen | {"needs": list(earlier), "steps": merged.pop("build")}}
    return merged


def with_new_axes(merged: Values, scenario: Scenario, parent: Scenario, own: Values) -> Values:
    """Return `merged`, the document of `scenario`, with each inherited build given the axes that it reads.

    The parent could not know of them, and one build would otherwise be reported under every value.
    """
    builds = dict(merged.get("builds", {}))
    for name, old in parent.stack.items():
        if name not in builds or "axes" in (own.get("builds", {}).get(name) or {}):
            continue
        build = scenario.stack[name]
        known = [axis for axis in parent.matrix.axes if reaching(parent, axis, old)]
        new = [axis for axis in scenario.matrix.axes if axis not in known and reaching(scenario, axis, build)]
        if new := [axis for axis in new if axis not in build.axes]:
            builds[name] = builds[name] | {"axes": _listed(builds[name].get("axes")) + new}
    return merged | {"builds": builds} if builds else merged


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _over(inherited: Any, own: Any) -> Any:
    return inherited | own if isinstance(own, dict) else own


def _entries(inherited: Values, own: Any, merge: Callable[[Values, Values], Values]) -> Any:
    """Merge two mappings of named entries. An entry that is `null` is left out."""
    if not isinstance(own, dict):
        return own
    both = {name: merge(inherited[name], one) for name, one in own.items() if _meets(name, one, inherited)}
    return {
        name: one
        for name, one in (inherited | own | both).items()
        if one is not None or name not in inherited
    }


def _meets(name: str, entry: Any, inherited: Values) -> bool:
    return name in inherited and isinstance(entry, dict)


def _source(inherited: Values, own: Values) -> Values:
    moves = any(key in own for key in ("url", "git", "debian", "path", "from"))
    kept = {key: value for key, value in inherited.items() if not (moves and key in _PLACE)}
    patches = _listed(inherited.get("patches")) + _listed(own.get("patches"))
    return kept | own | ({"patches": patches} if patches else {})


def _build(inherited: Values, own: Values) -> Values:
    return inherited | own | ({"env": _over(inherited.get("env", {}), own["env"])} if "env" in own else {})


def moved(document: Values, old: Path, new: Path) -> Values:
    """Return a valid `document` of the folder `old`, with its paths as seen from the folder `new`."""
    old, new = old.resolve(), new.resolve()

    def path(text: str) -> str:
        if "://" in text or text.startswith(("/", "~")) or not (old / text).exists():
            return text
        if old == bundled("scenarios").resolve():
            return str(old / text)
        return os.path.join(os.path.relpath(old, new), text)

    def inside(value: Any, keys: tuple[str, ...]) -> Any:
        """Return `value` with each path that `keys` lead to. A text may be short for a mapping."""
        if isinstance(value, list):
            return [inside(one, keys) for one in value]
        if isinstance(value, dict):
            return {
                key: inside(one, keys[1:]) if keys[0] in ("*", key) else one for key, one in value.items()
            }
        return value and path(value)

    in_source = (("path",), ("git",), ("from", "path"), ("from", "git"), ("patches", "file"))
    places: list[tuple[str, ...]] = [("image",), ("change", "patches", "*", "file")]
    places += [(*start, "sources", "*", *rest) for start in ((), ("change",)) for rest in in_source]
    places += [("recipe", key) for model in RECIPES for key in model.path_keys()]
    for keys in places if old != new else ():
        document = inside(document, keys)
    return document
