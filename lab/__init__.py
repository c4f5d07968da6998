"""A QEMU-backed multi-architecture test lab. `lab.api` is the public Python interface."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

__version__ = "0.1.0"

_MOVED = ("lab.execute.workshop", "lab.progress", "lab.resolve")


class _MovedModules:
    """Serves the public names under the modules that first defined them, for imports and pickles."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        api = import_module("lab.api")
        vars(module).update({name: getattr(api, name) for name in api.__all__})


sys.meta_path.append(_MovedModules())
