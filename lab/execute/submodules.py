"""Tell whether a failure is for want of a submodule, from what its programs were seen to look for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lab.execute.context import RunContext
from lab.logs import missing
from lab.results.model import Fact
from lab.spec.model import SideSpec
from lab.system.text import decode


@dataclass(frozen=True)
class EmptySubmodules:
    """Those of one side's sources. A step may yet fill one, which only the job can see."""

    paths: tuple[str, ...]
    _context: RunContext

    @classmethod
    def of(cls, side_spec: SideSpec, context: RunContext) -> Self:
        layers = context.source_layers(side_spec, side_spec.sources)
        files = (file for layer in layers for file in layer.glob("*/.gitmodules") if not file.is_symlink())
        return cls(tuple(path for file in files for path in _empty_in(file)), context)

    def facts(self, sought: Sequence[str], error: str | None = None) -> tuple[Fact, ...]:
        """Return one for each of the files that were `sought`, or for the likeliest cause of an `error`."""
        if sought and error is not None:
            sought = self._likeliest(sought, error)
        return tuple(
            Fact(
                "empty-submodule",
                f"a program looked for {file}, but the submodule {path} is not checked out; "
                "run `git submodule update --init --recursive`",
            )
            for file in sought
            for path in self.paths
            if Path(file).is_relative_to(path)
        )

    def _likeliest(self, sought: Sequence[str], error: str) -> list[str]:
        if not missing.is_compilers(error):
            return sorted(sought, key=lambda file: Path(file).name not in error)[:1]
        # A compiler looks for every header in each of its folders, and passes over one that is not there.
        headers = [need.name for need in missing.needs_in(error) if not self._is_compilers_own(need.name)]
        found = [file for file in sought for header in headers if Path(file).name == Path(header).name]
        folders = (file for file in sought if not Path(file).suffix)
        return [*found, *(f"{folder}/{header}" for folder in folders for header in headers)][:1]

    def _is_compilers_own(self, header: str) -> bool:
        """Return whether this machine's compiler has `header`, as with `immintrin.h`."""
        layers = self._context.tools.image().layers
        return any(any(layer.glob(f"usr/lib/gcc/*/*/include/{header}")) for layer in layers)


def _empty_in(file: Path) -> Iterator[str]:
    paths = re.findall(r"(?m)^\s*path\s*=\s*(\w.*?)/?\s*$", decode(file.read_bytes(), "replace"))
    return (path for path in paths if not any((file.parent / path).glob("*")))
