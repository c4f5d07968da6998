"""What the launcher and the probes are told, and what they report."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from lab.cache.store import Cache
from lab.checks.instruments.coverage.changes import ChangedFile
from lab.checks.instruments.coverage.located import PARTS, Parts
from lab.checks.observer import Setup
from lab.system.digests import digest, file_digest
from lab.toolchains import commands
from lab.toolchains.templates import template

if TYPE_CHECKING:
    from lab.toolchains.statements import Statements

_HERE = Path(__file__).parent
_IN_THE_IMAGE = ("c_probes.py", "c_text.py", "fortran.py", "launcher.py", "located.py", "runtime.c")


class _Unit(BaseModel, defer_build=True):
    """What `launcher.py` records of one compiler command."""

    arch: str
    refusal: str
    read: set[int]
    probed: set[int]
    parts: dict[int, int]
    compiled: set[int]
    unsure: set[int]
    blank: set[int]


@dataclass
class Seen:
    """The changed lines that some builds or checks compiled, probed and ran, as sets of their ids."""

    read: set[int] = field(default_factory=set)
    """Those of the files that a C or Fortran compiler read."""
    compiled: set[int] = field(default_factory=set)
    """Those that the preprocessor left something of, whether or not it could take a probe."""
    probed: set[int] = field(default_factory=set)
    unprobed: set[int] = field(default_factory=set)
    """Those that some object has with no probe, and so may run unseen."""
    unsure: set[int] = field(default_factory=set)
    """Those that a generated file has copied either from their file or from its twin."""
    ran: set[int] = field(default_factory=set)
    parts: set[int] = field(default_factory=set)
    """The probes, by their bytes."""
    hits: set[int] = field(default_factory=set)
    """The probes that were reached."""
    refused: set[int] = field(default_factory=set)
    """Those of a file that did not compile with its probes."""
    blank: set[int] = field(default_factory=set)
    """Those that the whole file shows to be comments."""
    launched: bool = False
    read_change: bool = False
    """Whether a compiler read a changed file."""
    refusal: str = ""
    error: str = ""

    def add(self, folder: Path, machine: str | None, *, with_hits: bool = True) -> None:
        """Add the records below `folder` of code for `machine`, as a triplet names it, or for any."""
        for file in sorted(folder.rglob("*")):
            if file.is_symlink() or not file.is_file():
                continue
            kind, _, rest = file.name.partition("-")
            self.launched |= kind == "launched"
            self.read_change |= file.name == "launched-on-copies"
            if kind == "hits" and machine in (None, rest) and with_hits:
                self.hits.update(hit.start() for hit in re.finditer(b"\1", file.read_bytes()))
                self.ran.update(byte // PARTS for byte in self.hits)
            elif kind == "errors" and (lines := file.read_text(errors="replace").splitlines()):
                failed = [at for at, line in enumerate(lines) if line.startswith("no probes for")]
                self.error = self.error or "".join(f"{lines[at]}: {lines[at - 1]}" for at in failed[:1])
            elif kind == "ran" and rest.isdecimal() and with_hits:
                self.hits.add(int(rest))
                self.ran.add(int(rest) // PARTS)
            elif (
                kind == "compiled"
                and (found := re.fullmatch(r"(\w+)-(\d+)", rest))
                and machine in (None, found[1])
            ):
                self.parts.add(int(found[2]))
                self.compiled.add(int(found[2]) // PARTS)
                self.probed.add(int(found[2]) // PARTS)
            elif kind == "unit":
                self._add_unit(file, machine)

    def take(self, other: "Seen") -> None:
        """Add the lines that `other` has seen."""
        for name in ("read", "compiled", "probed", "unprobed", "unsure", "ran", "parts", "hits", "refused"):
            getattr(self, name).update(getattr(other, name))

    def _add_unit(self, file: Path, machine: str | None) -> None:
        try:
            unit = _Unit.model_validate_json(file.read_bytes())
        except ValidationError:  # Its job is still writing it, or was stopped.
            return
        self.blank |= unit.blank
        self.read_change = True
        if machine in (None, unit.arch):
            self.read |= unit.read
            self.unsure |= unit.unsure
            self.compiled |= unit.compiled
            self.probed |= unit.probed
            self.parts.update(
                id * PARTS + n for id, count in unit.parts.items() for n in range(min(count, PARTS))
            )
            self.unprobed |= unit.compiled - unit.probed
            self.refused |= unit.compiled if unit.refusal else set()
            self.refusal = self.refusal or unit.refusal


def with_probes(files: Sequence[ChangedFile], cache: Cache) -> Setup:
    """Return what makes a job's compilers put probes in the changed lines of `files`."""
    described: dict[str, list[object]] = {}
    copies: dict[str, bytes] = {}
    first = 0
    for file in files:
        ids = {line: id for id, line in enumerate(file.code, first)}
        if file.statements and any(file.code.values()):
            copies[f"{file.source}/{file.file}"] = _probed(file.statements, ids)
        elif file.is_preprocessed:
            described.setdefault(file.name, []).append(file.for_launcher(ids, files))
        first += len(file.code)

    def make(folder: Path) -> None:
        for name, text in copies.items():
            (copy := folder / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text)
        (probes := folder / "out" / "probes").mkdir(parents=True)
        for name in _IN_THE_IMAGE:
            shutil.copy(_HERE / name, probes)
        (package := probes.parent / "lab/toolchains").mkdir(parents=True)
        shutil.copy(commands.__file__, package)
        (probes.parent / "launcher.sh").write_text(template(_HERE / "launcher.sh"))
        (probes.parent / "launcher.sh").chmod(0o755)
        (probes.parent / "change.json").write_text(json.dumps({"lines": first, "files": described}))
        # A list of dependencies has its own ways to write a space.
        names = "".join(f"{max(name.split(), key=len)}\n" for name in described)
        (probes.parent / "names").write_text(names, errors="surrogateescape")
        added = (
            [line[1:].strip() for line in hunk.lines if line[0] == "+"] for one in files for hunk in one.hunks
        )
        marks = "".join(f"{max(lines, key=len)}\n" for lines in added if any(lines))
        (probes.parent / "marks").write_text(marks, errors="replace")
        if not all(name.lower().endswith(commands.CODE) for name in described):
            (probes.parent / "headers").touch()

    code = [Path(commands.__file__), *(_HERE / name for name in (*_IN_THE_IMAGE, "launcher.sh"))]
    key = digest(described, first, repr(copies), list(map(file_digest, code)))
    entry = cache.entry("made", key, make)
    return Setup(
        # The key keeps an incremental build from going on with objects whose probes mean other lines.
        env={"LAB_COMPILER_LAUNCHER": "/lab/in/coverage/launcher.sh", "LAB_COVERAGE": key},
        inputs={"coverage": entry / "out"},
        sources=(entry / "sources",) if copies else (),
    )


def _probed(statements: "Statements", ids: Mapping[int, int]) -> bytes:
    """Return the file with probes for the lines that `ids` numbers."""
    parts, numbers = Parts(), defaultdict(list)
    for line, id in ids.items():
        for site in statements.sites[line]:
            numbers[site].append(parts.next(id))
    return statements.with_probes(numbers)
