"""`expect_isa`: require that a check executes instructions of the named CPU features."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lab.checks.kind import Cell
from lab.checks.machinecode import isa, qemu_log
from lab.checks.observer import Observer, Setup
from lab.results.finding import Finding
from lab.results.model import Metrics
from lab.targets.architectures import VECTOR_LENGTHS

# Every CPU of the architecture has these, so the decoder does not name them.
_BY_REGISTER = {"neon": re.compile(r"\bv\d+\."), "sse2": re.compile(r"^[^v].*%xmm")}
_INCLUDES = {"sve2": "sve", "avx2": "avx"}
# All that glibc's memcpy, memmove and memset do with SVE: they move bytes.
_MOVES_BYTES = re.compile(r"(ld1b|st1b|cntb|incb|decb|addvl|rdvl) |(whilelo|ptrue|mov|dup) [pz]\d+\.b")
_ASKS_LENGTH = re.compile(r"(cnt[bhwd]|rds?vl|vsetvl|csr) ")


@dataclass
class _Tally:
    """The instructions of one feature, counted once for each block that holds them."""

    locations: Counter[str] = field(default_factory=Counter)
    system: int = 0
    ambiguous: int = 0
    computes: bool = False


NO_AVX512 = Finding(outcome="error", reason="expect_isa can't see AVX-512, which QEMU lacks")


@dataclass(frozen=True)
class InstructionLog(Observer[Finding]):
    """Has QEMU log the code that runs, and judges `expect_isa` from that."""

    records = "/lab/trace"
    wanted: tuple[str, ...]

    def prepare(self, cell: Cell) -> Setup:
        # A process keeps its id across exec, so the time is in the name too.
        return Setup(qemu_options=("-d", qemu_log.LOG_ITEMS, "-D", f"{self.records}/{{pid}}-{{time}}.log"))

    def read(self, cell: Cell, log: Path, records: Path) -> Finding:
        return judge(self.wanted, cell.target.arch, records)


def judge(wanted: tuple[str, ...], arch: str, folder: Path) -> Finding:
    """Pass if the software, not its C library, executed at least one instruction of each feature."""
    if foreign := [name for name in wanted if name not in isa.feature_names(arch)]:
        reason = f"expect_isa can't see `{foreign[0]}` on {arch}; narrow the check with `only`"
        return Finding(outcome="error", reason=reason)
    logs = [path for path in sorted(folder.glob("*/*.log")) if path.is_file() and not path.is_symlink()]
    tallies = {name: _Tally() for name in wanted}
    if not sum(_count(arch, log, tallies) for log in logs) and logs:
        return Finding(outcome="error", reason="expect_isa: the emulator's log shows no instructions")

    metrics: Metrics = {}
    for name, tally in tallies.items():
        metrics[f"{name}_instructions"] = tally.locations.total()
        if locations := [location for location, _ in tally.locations.most_common(5) if location]:
            metrics[f"{name}_in"] = locations
    absent = {name: tally for name, tally in tallies.items() if not tally.locations}
    if missing := [name for name, tally in absent.items() if not tally.ambiguous]:
        reason = f"executed no {' and no '.join(missing)} instruction"
        if not logs:
            reason += f": it started no {arch} program"
        elif any(absent[name].system for name in missing):
            reason += " outside the C library"
        return Finding(outcome="failed", reason=reason, excerpt=reason, metrics=metrics)
    if absent:
        reason = (
            f"expect_isa can't tell a stripped static program's {', '.join(absent)} from its C library's; "
            "keep its symbols"
        )
        return Finding(outcome="error", reason=reason, metrics=metrics)
    only_asked = (name for name in VECTOR_LENGTHS if (one := tallies.get(name.lower())) and not one.computes)
    notes = tuple(f"Its only use of {name} was to ask for the vector length." for name in only_asked)
    return Finding(outcome="passed", metrics=metrics, notes=notes)


def _count(arch: str, log: Path, tallies: dict[str, _Tally]) -> int:
    """Add one process's instructions to `tallies`, and return how many blocks it ran."""
    blocks = 0
    with log.open(errors="replace") as file:
        for block in qemu_log.blocks(arch, iter(lambda: file.readline(8192), "")):
            blocks += 1
            for offset, name in _uses(arch, block.code, tallies):
                tally, owner = tallies[name], block.owner
                if owner == "either" and name.startswith("sve"):
                    moves_bytes = _MOVES_BYTES.match(isa.text_at(arch, block.code, offset))
                    owner = "system" if moves_bytes else "software"
                if owner == "software":
                    tally.locations[block.location] += 1
                    if not tally.computes:
                        tally.computes = not _ASKS_LENGTH.match(isa.text_at(arch, block.code, offset))
                elif owner == "system":
                    tally.system += 1
                else:
                    tally.ambiguous += 1
    return blocks


def _uses(arch: str, code: bytes, wanted: dict[str, _Tally]) -> Iterator[tuple[int, str]]:
    for offset, features in isa.beyond_baseline(arch, code):
        for name in wanted.keys() & {*features, *map(_INCLUDES.get, features)}:
            yield offset, name
    for name in wanted.keys() & _BY_REGISTER.keys():
        offset = 0
        while instruction := isa.decode(arch, code[offset : offset + 15]):
            if _BY_REGISTER[name].search(instruction.text):
                yield offset, name
            offset += instruction.size
