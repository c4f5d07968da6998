"""Load a YAML file as a Scenario, or report everything that is wrong with it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lab.config.document import Document, Key
from lab.config.places import bundled
from lab.errors import UsageError, unknown
from lab.results.model import RecipeInfo
from lab.scenario import crosscheck, extends
from lab.scenario.model import Scenario
from lab.targets.table import Table, extend, known_targets

# The keys whose problems may only follow from an invalid key that they refer to.
_DEPENDENTS = {
    "sources": ("builds", "change"),
    "matrix": ("builds", "checks"),
    "targets": ("checks", "matrix"),
}


@dataclass(frozen=True)
class Loaded:
    """A valid scenario, with the file that it was read from."""

    path: Path
    scenario: Scenario
    targets: Table
    """The known targets, with those that the scenario defines."""
    document: dict[str, Any]
    """The file's plain values, with those that it inherits."""
    origin: Path | None = None
    """The file that its chain of `extends` ends at."""
    recipe: RecipeInfo | None = None
    """The recipe that it was expanded from."""


def bundled_scenarios() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in bundled("scenarios").glob("*.yaml")))


def locate(name: str | Path) -> Path:
    """Return the path of a scenario, given as a file or as the name of a bundled one."""
    path = Path(name)
    if path.is_file():
        return path
    known = bundled_scenarios()
    if str(name) in known:
        return known[str(name)]
    if path.is_dir():
        raise UsageError(f"{path} is a folder; name the scenario file in it")
    if path.suffix or len(path.parts) > 1:
        raise UsageError(f"{path}: no such file")
    raise UsageError(unknown("scenario", str(name), known), hint="`lab list` shows the bundled ones.")


def is_here(name: str | Path) -> bool:
    return Path(name).exists() or str(name) in bundled_scenarios()


def default_name(path: Path) -> str:
    return re.sub(r"[^\w.+-]+", "-", path.stem).strip(".+-")[:100] or "scenario"


def load(path: Path, text: str | None = None, *, within: Path | None = None) -> Loaded:
    """Load the scenario at `path`, or `text` as if it were there. It may extend no file outside `within`."""
    return _load(path, text, within, ())


def _load(path: Path, text: str | None, within: Path | None, heirs: tuple[Path, ...]) -> Loaded:
    document = Document(path, text)
    if not isinstance(document.data, dict):
        raise UsageError(f"{path}:1: a scenario is a mapping, with keys such as `targets` and `checks`")
    # `x-` keys only hold anchors, and a key with nothing after it is as good as absent.
    data = {
        key: value for key, value in document.data.items() if value is not None and not key.startswith("x-")
    }
    own, parent, origin = data, None, None
    if "extends" in data:
        heirs = (*heirs, path.resolve())
        file = _extended_file(document, data.pop("extends"), within, heirs)
        parent = _load(file, None, None if file in bundled_scenarios().values() else within, heirs)
        if "build" in data:
            document.stands_at(("builds", "build", "steps"), ("build",))
        inherited, origin = extends.moved(parent.document, file.parent, path.parent), parent.origin or file
        data = extends.extended(inherited, parent.scenario, data)
    document.data = {"name": default_name(path)} | data
    whole = document.validate(Scenario)
    if whole and parent:
        document.data = extends.with_new_axes(document.data, whole, parent.scenario, own)
        whole = document.validate(Scenario)
    scenario, dropped = (whole, set[str]()) if whole else _valid_part(document.data)
    rows = [(("targets", index), row) for index, row in enumerate(scenario.targets) if row.is_definition]
    table = extend(known_targets(), rows, document)
    dependents = {key for part in dropped for key in _DEPENDENTS.get(part, ())}
    for key, message in [*crosscheck.problems(scenario, table, path.parent), *_image(scenario, path.parent)]:
        if not (key[0] in dependents if key else dropped):
            document.problem(key, message)
    document.finish()
    return Loaded(path, scenario, table, document.data, origin)


def _extended_file(document: Document, name: object, within: Path | None, heirs: tuple[Path, ...]) -> Path:
    known = bundled_scenarios()
    file = known.get(str(name), document.path.parent / Path(str(name)).expanduser())
    if not isinstance(name, str):
        problem = "expected one scenario's name or file"
    elif within and name not in known and not file.resolve().is_relative_to(within):
        problem = f"`{name}` is outside the repository; copy it in"
    elif not file.is_file():
        is_path = "/" in name or name.endswith((".yaml", ".yml"))
        problem = f"there is no `{name}`; paths start from the scenario's folder"
        problem = problem if is_path else unknown("scenario", name, known)
    elif file.resolve() in heirs:
        problem = f"`{name}` leads back to this file; extend another"
    else:
        return file
    raise document.fatal(("extends",), problem)


def _image(scenario: Scenario, folder: Path) -> crosscheck.Problems:
    name = scenario.image
    known = [path.stem for path in bundled("images").glob("*.yaml")]
    if ":" not in name and name not in known and not (folder / name).exists():
        yield ("image",), f"there is no file `{name}`" if "/" in name else unknown("image", name, known)


def _valid_part(data: dict[str, Any]) -> tuple[Scenario, set[str]]:
    """Return the scenario without its invalid keys, and those keys, so that the rest can be checked too."""
    data = {key: value.copy() if isinstance(value, list) else value for key, value in data.items()}
    dropped: set[str] = set()
    while True:
        try:
            return Scenario.model_validate({"name": "invalid"} | data), dropped
        except ValidationError as error:
            for detail in error.errors():
                dropped.add(str(detail["loc"][0]))
                _drop(data, detail["loc"])


def _drop(data: dict[str, Any], location: Key) -> None:
    if location[0] != "checks" or not isinstance(data.get("checks"), list):
        data.pop(str(location[0]), None)
        return
    index = int(location[1])
    check = data["checks"][index]
    if isinstance(check, dict) and len(location) > 2 and location[2] in check.keys() - {"name", "matrix"}:
        data["checks"][index] = {key: value for key, value in check.items() if key != location[2]}
    else:
        # A stand-in keeps the places of the checks after it.
        data["checks"][index] = {"name": f"invalid.{index}", "run": "false"}
