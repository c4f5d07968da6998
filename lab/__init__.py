"""A QEMU-backed multi-architecture test lab. `lab.api` is the public Python interface."""

import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

__version__ = "0.1.0"


class _MovedModules:
    """Serves the names of `lab.api` under the modules that first defined them, for imports and pickles."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_moved = name in ("lab.execute.workshop", "lab.progress", "lab.resolve")
        return ModuleSpec(name, SourceFileLoader(name, f"{__path__[0]}/api.py")) if is_moved else None


sys.meta_path.append(_MovedModules())
