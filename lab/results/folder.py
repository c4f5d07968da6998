"""A run's folder: `results.json`, and the logs that it points to."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from lab.errors import UsageError
from lab.results.migration import upgraded_results
from lab.results.model import FORMAT, Case, Results
from lab.system.text import decode

RESULTS = "results.json"


@dataclass(frozen=True)
class Run:
    """A stored run: its folder and its results."""

    folder: Path
    results: Results
    bundle: Path | None = None
    """The file that `folder` was unpacked from."""

    @property
    def reference(self) -> Path:
        """What names this run in a command."""
        return self.bundle or self.folder

    def file(self, relative: str | None) -> Path | None:
        """Return the file at `relative` in the run's folder, or None if it is missing or lies outside it."""
        if not relative:
            return None
        path = (self.folder / relative).resolve()
        return path if path.is_relative_to(self.folder.resolve()) and path.is_file() else None


@cache
def _adapter() -> TypeAdapter[list[Results]]:
    # Pydantic takes no config for a bare dataclass, and JSON has no infinity.
    return TypeAdapter(list[Results], config=ConfigDict(ser_json_inf_nan="strings"))


def _case_reader() -> Callable[[dict[str, Any]], object]:
    """Return a JSON hook that makes each Case at once: 200,000 dictionaries would take too much memory."""
    adapter, keys = TypeAdapter(Case), {field.name for field in fields(Case)}
    names: dict[str, str] = {}

    def read_case(data: dict[str, Any]) -> object:
        is_case = "outcome" in data and "verdict" in data and data.keys() <= keys
        if is_case and isinstance(data.get("name"), str):
            data["name"] = names.setdefault(data["name"], data["name"])
            with suppress(ValidationError):
                return adapter.validate_python(data)
        return data

    return read_case


def write(run: Run) -> None:
    """Replace `results.json` in one step, so that a reader never sees half of it."""
    partial = run.folder / f".{RESULTS}.partial"
    with partial.open("wb") as file:
        file.write(memoryview(_adapter().dump_json([run.results]))[1:-1])
        file.write(b"\n")
    os.replace(partial, run.folder / RESULTS)


def read(folder: Path, name: str = RESULTS) -> Run:
    path, rerun = folder / name, "Run the scenario again."
    try:
        data = json.loads(decode(path.read_bytes()), object_hook=_case_reader())
        if not isinstance(data, dict) or not isinstance(data.get("format"), int):
            raise UsageError(f"{path} is not the results of a run: it has no `format`")
        if data["format"] > FORMAT:
            raise UsageError(
                f"{path} has format {data['format']}, and this lab reads up to {FORMAT}",
                hint="Upgrade archlab.",
            )
        return Run(folder, upgraded_results(_adapter().validate_python([data])[0], data))
    except OSError as error:
        raise UsageError(
            f"can't read {path}: {error.strerror}",
            hint="Name a run's folder, its results.json or its bundle.",
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][1:]))
        raise UsageError(f"{path} is damaged: {key}: {first['msg']}", hint=rerun) from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}", hint=rerun) from None
