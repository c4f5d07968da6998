"""`guard-pages`: put an unmapped page after, or before, each heap block. It needs no rebuild."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from shlex import quote

from lab.checks.instruments.instrument import FaultFinder, RunPass
from lab.checks.kind import Cell
from lab.checks.machinecode.accesses import describe_access
from lab.checks.observer import Setup
from lab.results.faults import Fault, Site, made_by
from lab.results.instrumented import Findings, Pass, newly_failed
from lab.results.model import CheckResult
from lab.system.text import plural

_SOURCES = Path(__file__).with_name("guard")
_EXACT = "exact"
"""The pass whose blocks give up their alignment, to end exactly at the guard."""
_NEEDS_ALIGNMENT = (
    "The tests need aligned blocks, so `guard-pages` may miss a load within 16 bytes of a block's end."
)
_MOST_FAULTS = 200
_ADDR2LINE = "${OBJDUMP%objdump}addr2line -aCfi"
_SYSTEM_CODE = re.compile(r"(/usr)?/(lib|include)|.*/lib/(gcc|clang)|/lab/|(\w+ )?(std|__gnu_cxx)::")


@dataclass(frozen=True)
class _Frame:
    """One function of a backtrace."""

    module: str
    offset: str
    function: str = ""
    source: str = ""
    """`FILE:LINE`, if the module has debug information."""

    @property
    def is_system(self) -> bool:
        return any(_SYSTEM_CODE.match(part) for part in (self.module, self.source, self.function))

    @property
    def name(self) -> str:
        if self.function:
            return f"`{self.function.replace('(anonymous namespace)::', '').partition('(')[0]}`"
        return PurePosixPath(self.module).name or "generated code"

    def __str__(self) -> str:
        where = f"at {self.source}" if self.source else f"({self.module or 'generated code'}+{self.offset})"
        return f"{self.function or '??'} {where}"


class GuardPages(FaultFinder):
    """Preloads the allocator of `guard/`, and explains the faults that it records."""

    name = "guard-pages"
    slowdown = 10

    def passes(self, run: RunPass, ordinary: CheckResult) -> Iterator[Pass]:
        first, *rest = self.to_the_end(run, ordinary)
        yield from (first, *rest)
        if first.findings.idle or not first.record or first.record.outcome == "error":
            return
        yield from GuardPages("start").to_the_end(run, ordinary)
        # Correct code may count on malloc's alignment, so here only a load of the padding counts.
        exact = list(GuardPages(_EXACT).to_the_end(run, ordinary))
        yield from (one for one in exact if one.findings.faults)
        needs_alignment = any(newly_failed(ordinary, one) and not one.findings.faults for one in exact)
        if needs_alignment and not first.findings.faults:
            yield Pass(self.name, Findings(blind_spot=_NEEDS_ALIGNMENT))

    def prepare(self, cell: Cell) -> Setup:
        def made(script: str) -> str:
            return (_SOURCES / script).read_text()

        inputs = {"source": _SOURCES}
        inputs["stub"] = cell.cached("guard-pages-stub", made("build-stub.sh"), inputs=inputs, image="tools")
        library = cell.cached("guard-pages", made("build.sh"), inputs=inputs, image="cell")
        return Setup(
            # A file, since a child may clear its environment. The loader puts its architecture in $LIB.
            files={"/etc/ld.so.preload": f"/lab/in/guard/{self.which}/$LIB/guard.so\n"},
            inputs={"guard": library},
            env={
                # Pytest would lose what a dying test wrote to its standard error.
                "PYTEST_ADDOPTS": f"--capture=sys {cell.env.get('PYTEST_ADDOPTS', '')}",
                "ASAN_OPTIONS": "verify_asan_link_order=0:" + cell.env.get("ASAN_OPTIONS", ""),
            },
        )

    def read(self, cell: Cell, log: Path, records: Path) -> Findings:
        said: dict[str, list[list[str]]] = {"fault": [], "guarded": [], "own": [], "unguarded": []}
        for file in sorted(filter(Path.is_file, records.glob("*/guard")), key=lambda f: f.stat().st_mtime):
            for line in file.read_text(errors="replace").splitlines():
                kind, *fields = line.split("\t")
                said.get(kind, []).append(fields)
        raw = [fields for fields in said["fault"][:_MOST_FAULTS] if "allocated" in fields[6:-1]]
        frames = _symbolize(cell, {word for fields in raw for word in fields[6:] if word != "allocated"})
        if self.which == _EXACT:
            raw = [fields for fields in raw if _is_load_of_padding(cell, fields, frames)]
        faults, notes = tuple(_fault(cell, fields, frames) for fields in raw), []
        if count := sum(int(fields[0]) for fields in said["unguarded"] if fields and fields[0].isdigit()):
            # Rounded, so that the cells share one note.
            rough = round(count, 1 - len(str(count)))
            notes.append(
                f"About {rough:,} heap blocks went unguarded, since the kernel allows no more mappings."
            )
        if not said["guarded"] and not faults:
            return Findings(idle="no program used the C library's malloc; a static one has its own")
        if not said["own"] and not faults:
            notes.append("`guard-pages` saw only the image's programs and libraries, and none of a build's.")
        return Findings(faults=faults, notes=tuple(notes), is_void=self.which == _EXACT and not faults)


def _is_load_of_padding(cell: Cell, fields: Sequence[str], frames: dict[str, list[_Frame]]) -> bool:
    """Return whether it is a vector's, or the software's own. The system may know its malloc's padding."""
    _, access, distance, size, vector, code, first, *_ = fields
    what, _ = describe_access(cell.target.arch, bytes.fromhex(code), int(vector), access)
    counts = re.search("NEON|SVE|SSE|AVX", what) or not all(one.is_system for one in frames.get(first, ()))
    return 0 <= int(distance) < -int(size) % 16 and what.endswith("load") and bool(counts)


def _symbolize(cell: Cell, addresses: set[str]) -> dict[str, list[_Frame]]:
    """Return the functions at each `MODULE+OFFSET`, innermost first. Inlining makes them several."""
    places = {address: address.rpartition("+")[::2] for address in addresses}
    modules: dict[str, list[str]] = {}
    for module, offset in sorted(places.values()):
        modules.setdefault(module, []).append(offset)
    found: dict[tuple[str, str], list[_Frame]] = {}
    for module, offsets in modules.items():
        text = cell.ask(f"{_ADDR2LINE} -e {quote(module)} {' '.join(map(quote, offsets))}") if module else ""
        for offset, answer in zip(offsets, re.split(r"(?m)^0x\w+\n", text)[1:], strict=False):
            lines = ["" if line.startswith("??") else line for line in answer.splitlines()]
            sources = (match[0] if (match := re.match(r".+:[1-9]\d*", line)) else "" for line in lines[1::2])
            found[module, offset] = [
                _Frame(module, offset, *pair) for pair in zip(lines[::2], sources, strict=False)
            ]
    return {address: found.get(place) or [_Frame(*place)] for address, place in places.items()}


def _fault(cell: Cell, fields: Sequence[str], frames: dict[str, list[_Frame]]) -> Fault:
    mark, access, distance, size, vector, code, *addresses = fields
    split = addresses.index("allocated")
    stack, origin = (
        [f for a in part for f in frames[a]] for part in (addresses[:split], addresses[split + 1 :])
    )
    here, maker = (next((f for f in part if not f.is_system), part[0]) for part in (stack or origin, origin))
    side = "before" if int(distance) < 0 else "past"
    block = f"a block of {size} allocated in {maker.name}"
    place = f"at `{PurePosixPath(here.source).name}`" if here.source else f"in {here.name}"
    if access == "padding":
        what, instruction, place = "store", "", "found afterwards in its padding"
    else:
        what, instruction = describe_access(cell.target.arch, bytes.fromhex(code), int(vector), access)
    how_far = plural(abs(int(distance)), "byte") if int(distance) else "just"
    headline = f"{what}, {how_far} {side} {block}, {place}"
    lines = [f"guard-pages: {headline}", *([f"    {instruction}"] if instruction else [])]
    for title, part in (("", stack), ("allocated at:", origin)):
        shown = part[: next((at + 1 for at, frame in enumerate(part[:12]) if frame.function == "main"), 12)]
        lines += filter(None, [title, *(f"    #{number} {frame}" for number, frame in enumerate(shown))])
    # Sizes and distances are left out, so that one fault is one cause at every vector length.
    kind = f"{what.rpartition(' ')[2]} {side} a block"
    cause = f"{kind} allocated in {maker.name}, in {here.name} {place}"
    places = (PurePosixPath(here.source).name or here.name,)
    makers = made_by(frame.name for frame in origin if not frame.is_system)
    site = Site(kind, places, makers, f"{what} {distance} {size}", (tuple(one.function for one in stack),))
    return Fault(headline, cause, "\n".join(lines), mark, site)
