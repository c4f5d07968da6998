"""Tell from what programs looked for whether a failure is for want of a submodule or a command."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from lab.execute.conditions import Conditions
from lab.execute.context import RunContext
from lab.execute.faults import emulator_limit
from lab.execute.suggestions import Suggestions
from lab.logs import missing
from lab.plan.model import CheckPlan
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
        sought = [file for file in sought if not file.startswith("/")]
        if sought and error is not None:
            sought = self._likeliest(sought, error)
        return tuple(
            Fact(
                "empty-submodule",
                f"it may have failed for want of {file}, which a program looked for: "
                f"the submodule {path} is not checked out; run `git submodule update --init --recursive`",
            )
            for file in sought
            for path in self.paths
            if Path(file).is_relative_to(path)
        )

    def _likeliest(self, sought: Sequence[str], error: str) -> list[str]:
        if not missing.is_compilers(error):
            return sorted(sought, key=lambda file: (Path(file).name not in error, file.endswith("/")))[:1]
        if "undefined reference" in error:
            return [folder for folder in sought if folder.endswith("/")][:1]
        # A compiler looks for every header in each of its folders, and passes over one that is not there.
        headers = [need.name for need in missing.needs_in(error) if not self._is_compilers_own(need.name)]
        found = [file for file in sought for header in headers if Path(file).name == Path(header).name]
        folders = (file for file in sought if not Path(file).suffix)
        return [*found, *(str(Path(folder, header)) for folder in folders for header in headers)][:1]

    def _is_compilers_own(self, header: str) -> bool:
        """Return whether this machine's compiler has `header`, as with `immintrin.h`."""
        layers = self._context.tools.image().layers
        return any(any(layer.glob(f"usr/lib/gcc/*/*/include/{header}")) for layer in layers)


def _empty_in(file: Path) -> Iterator[str]:
    paths = re.findall(r"(?m)^\s*path\s*=\s*(\w.*?)/?\s*$", decode(file.read_bytes(), "replace"))
    return (path for path in paths if not any((file.parent / path).glob("*")))


class Lookups:
    """The watched run of a check that has failed, and the facts that follow from it."""

    def __init__(self, plan: CheckPlan, context: RunContext) -> None:
        self._plan, self._context, self._empty = plan, context, EmptySubmodules.of(plan.side_spec, context)
        # A written scenario lists the commands that its tests are to have.
        self.are_wanted = plan.side_spec.is_checkout or bool(self._empty.paths)

    def conditions(self, cases: frozenset[str]) -> Conditions:
        return Conditions(
            cases=cases or None,
            tells_requests=True,
            submodules=self._empty.paths,
            tells_lookups=self.are_wanted,
        )

    def of_check(self, requests: set[str], sought: list[str], error: str | None) -> tuple[Fact, ...]:
        if error is not None and self._plan.check.kind.has_cases:  # A test runner lists every folder.
            sought = [path for path in sought if not path.endswith("/")]
        return self.facts(requests, sought, error)

    def facts(self, requests: set[str], sought: list[str], error: str | None) -> tuple[Fact, ...]:
        commands = self._of_commands(sought) if self._plan.side_spec.is_checkout and error is not None else ()
        return (
            *map(emulator_limit, sorted(requests)),
            *self._empty.facts(sought, error),
            *islice(commands, 1),
        )

    def _of_commands(self, sought: list[str]) -> Iterator[Fact]:
        """Yield a fact for each command that Debian has, the last first. To install it is the experiment."""
        image = self._context.image(self._plan.image)
        suggestions = Suggestions(
            context=self._context,
            side_spec=self._plan.side_spec,
            image=image,
            used_emulator=False,
            wanted_network=False,
            status=0,
        )
        for name in dict.fromkeys(Path(path).name for path in reversed(sought) if path.startswith("/")):
            if not any(image.has(f"{folder}/{name}") for folder in image.path):
                yield from suggestions.of_command(name)
