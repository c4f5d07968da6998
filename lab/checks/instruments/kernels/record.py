"""Read what the plugin saw of the calls into hand-written and generated code."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lab.checks.demangling import readable
from lab.checks.instruments.kernels.plan import SP, V0, Prototype, register_name
from lab.checks.kind import Cell, file_at
from lab.checks.machinecode.plugin_lines import plugin_lines
from lab.checks.machinecode.symbols import FunctionNames
from lab.errors import LabError
from lab.results.faults import Fault, Site
from lab.results.instrumented import Findings
from lab.results.patterns import series

_NOTHING = "no assembly, generated code or compiled vector code was called"


class _Place(NamedTuple):
    file: str
    """Empty for generated code."""
    offset: int


@dataclass(frozen=True, kw_only=True)
class Watched(Findings):
    """The findings of one run, with what the next runs need."""

    kernels: Mapping[int, str] = field(default_factory=dict)
    """The name of each one that was called, by its key."""
    prototypes: Mapping[int, Prototype] = field(default_factory=dict)


class Calls:
    """The records of one run's jobs."""

    def __init__(self, cell: Cell, records: Path) -> None:
        self._cell = cell
        self._functions: dict[str, FunctionNames] = {}
        self._places: dict[int, _Place] = {}
        self._compiled: set[int] = set()
        """Those that may hold inline assembly."""
        self._callers: dict[int, list[_Place]] = defaultdict(list)
        self._clobbers: dict[int, set[int]] = defaultdict(set)
        self._cases: dict[int | _Place, set[str]] = defaultdict(set)
        """Those that had a fault: by the kernel that clobbers, or the caller of stale code."""
        try:
            for job in sorted(records.iterdir()):
                self._add(plugin_lines(job))
        except (ValueError, LookupError):
            raise LabError("the emulator's record is incomplete") from None

    def _add(self, lines: list[list[str]]) -> None:
        names = {key: name for kind, key, name in lines if kind == "name"}

        def place(file: str, offset: str) -> _Place:
            return _Place(names.get(file, ""), int(offset, 16))

        for kind, case, rest in lines:
            fields, tests = rest.split(" "), names.get(case, "").split("\t")
            if kind in ("kernel", "compiled"):
                self._compiled.update([int(fields[0], 16)] * (kind == "compiled"))
                self._places[key := int(fields[0], 16)] = place(*fields[1:3])
                self._callers[key].append(place(*fields[3:]))
            elif kind == "clobbers":
                self._clobbers[key := int(fields[0], 16)].add(int(fields[1], 16))
                self._cases[key].update(tests)
            elif kind == "stale":
                self._cases[place(*fields)].update(tests)

    def findings(self, *, with_prototypes: bool) -> Watched:
        kernels = {key: self._name(key) for key in sorted(self._places)}
        faults = tuple(sorted(self._faults(kernels), key=lambda fault: fault.headline))
        # The compiler's own helpers, as for atomics, are assembly too.
        named = {key: name for key, name in kernels.items() if not name.startswith("`__")}
        own = {
            name if self._places[key].file else "generated code"
            for key, name in named.items()
            if key not in self._compiled
        }
        what = [series(sorted(own), most=4)] if own else []
        what += ["the vector registers of compiled functions"] * bool(self._compiled)
        return Watched(
            faults=faults,
            notes=(f"`kernels` watched {', and '.join(what)}.",),
            idle=None if named or faults else _NOTHING,
            kernels=kernels,
            prototypes=self._prototypes() if with_prototypes else {},
        )

    def _faults(self, kernels: Mapping[int, str]) -> Iterator[Fault]:
        for where, tests in self._cases.items():
            if isinstance(where, _Place):
                name, kinds = self._title(where), ["runs code that was written again with no flush"]
                headline = f"{name} {kinds[0]} of the instruction cache"
                advice = "Call `__builtin___clear_cache` after the write. A real core may run the old code."
            else:
                numbers = sorted(self._clobbers[where])
                names = [f"d{one - V0}" if V0 <= one < SP else register_name(one) for one in numbers]
                name, kinds = kernels[where], [f"does not restore {one}" for one in names]
                headline = f"{name} does not restore {series(names, most=8)}"
                advice = "A function must return with x19 to x29, d8 to d15 and sp as it found them."
            for kind in kinds:
                report, site = f"kernels: {headline}\n{advice}", Site(kind, (name,))
                yield Fault(headline, f"{name} {kind}", report, headline, site, cases=frozenset(tests))

    def _file(self, path: str) -> Path | None:
        return file_at(self._cell, path) if path else None

    def _symbols(self, file: str) -> FunctionNames:
        if file not in self._functions:
            self._functions[file] = FunctionNames(self._file(file), exported=True)
        return self._functions[file]

    @cached_property
    def _readable(self) -> dict[str, str]:
        callers = (callers[0] for callers in self._callers.values())
        stale = (one for one in self._cases if isinstance(one, _Place))
        places = (*stale, *self._places.values(), *callers)
        return readable(self._cell, (self._symbols(place.file).at(place.offset) for place in places))

    def _title(self, place: _Place) -> str:
        if function := self._symbols(place.file).at(place.offset):
            return f"`{self._readable[function]}`"
        return f"`{PurePosixPath(place.file).name}+{place.offset:#x}`" if place.file else "generated code"

    def _name(self, key: int) -> str:
        if (place := self._places[key]).file:
            return self._title(place)
        return f"the generated code that {self._title(self._callers[key][0])} calls"

    def _prototypes(self) -> dict[int, Prototype]:
        from lab.checks.instruments.kernels.prototypes import prototypes

        names = {key: self._symbols(one.file).starting_at(one.offset) for key, one in self._places.items()}
        calls: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        for key, callers in self._callers.items():
            places = [self._places[key]] if key in self._compiled else callers
            for place in places if names[key] else ():
                calls[place.file][key].add(place.offset)
        found: dict[int, set[Prototype | None]] = defaultdict(set)
        for file, sites in calls.items():
            wanted = {name: key for key in sites for name in names[key]}
            if path := self._file(file):
                for name, prototype in prototypes(path, set().union(*sites.values()), wanted).items():
                    found[wanted[name]].add(prototype)
        return {key: one for key, every in found.items() for one in every if one and len(every) == 1}
