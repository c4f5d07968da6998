"""Call a build backend's hooks in the project's folder, and write what they said to a file."""

import json
import sys
import tempfile
from email import message_from_bytes
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any


def note_test_requirements(said: dict[str, Any]) -> None:
    """Have `setup()` record its `tests_require` in `said`, since setuptools itself drops that."""
    setuptools: Any = import_module("setuptools")
    real = setuptools.setup

    def setup(**arguments: Any) -> Any:
        listed = arguments.get("tests_require") or []
        said["for_tests"] = listed.splitlines() if isinstance(listed, str) else list(listed)
        return real(**arguments)

    setuptools.setup = setup


def ask(settings: dict[str, Any], said: dict[str, Any]) -> None:
    sys.path[:0] = settings["backend_path"]
    module, _, attribute = settings["backend"].partition(":")
    if module.startswith("setuptools"):
        note_test_requirements(said)
    backend: Any = reduce(getattr, filter(None, attribute.split(".")), import_module(module))
    said["for_building"] = getattr(backend, "get_requires_for_build_wheel", list)()
    if settings["wants_metadata"] and hasattr(backend, "prepare_metadata_for_build_wheel"):
        folder = tempfile.mkdtemp()
        file = Path(folder, backend.prepare_metadata_for_build_wheel(folder), "METADATA")
        metadata = message_from_bytes(file.read_bytes())
        said |= {"name": metadata["Name"], "requires_dist": metadata.get_all("Requires-Dist", [])}


def main() -> None:
    said: dict[str, Any] = {}
    settings, file = sys.argv[1:]  # Backends overwrite sys.argv.
    try:
        ask(json.loads(settings), said)
    finally:
        Path(file).write_text(json.dumps(said))


main()
