"""Read the record of the emulator's plugin: which instructions the software ran, and what it asked."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from lab.checks.machinecode import isa
from lab.checks.machinecode.plugin_lines import plugin_lines
from lab.checks.machinecode.symbols import FunctionNames
from lab.checks.machinecode.system_code import is_guarded, is_system_function, is_system_library
from lab.checks.machinecode.work import BUILT, GENERATED, Profile, Tally

# Every CPU of the architecture has these, so the decoder does not name them.
_BY_REGISTER = {"aarch64": ("neon", r"\bv\d+\."), "x86_64": ("sse2", r"^[^v].*%xmm")}
_INCLUDES = {"sve2": "sve", "avx2": "avx"}
# All that glibc's memcpy, memmove and memset do with SVE: they move bytes.
_MOVES_BYTES = re.compile(r"(ld1b|st1b|cntb|incb|decb|addvl|rdvl) |(whilelo|ptrue|mov|dup) [pz]\d+\.b")
_ASKS_LENGTH = re.compile(r"(cnt[bhwd]|rds?vl|vsetvl|csr) ")
_ASKS_CPU = re.compile(
    r"(?i)(mrs|msr|dc|sysl?) (?!.*\b(tpidr(ro)?_el0|fp[cs]r|nzcv|cntvct_el0)\b)|cpuid|xgetbv"
)
_ORDERS_MEMORY = re.compile(r"dmb |(ldap?r|stlr|lda?xr|stl?xr|cas|swp|ld(add|clr|eor|set))[albh]* [wx]")
_HAS_LENGTH = frozenset({"sve", "sme", "rvv"})

Owner = Literal["software", "system", "either"]


@dataclass(frozen=True, slots=True)
class Site:
    """One instruction that ran, and that needs a feature."""

    features: tuple[str, ...]
    owner: Owner
    """`either` in a stripped static program, where nothing marks the C library's part."""
    file: str
    offset: int
    only_asks: bool
    """It tells the vector length, and computes nothing."""


@dataclass
class Usage:
    """What some processes took from the CPU, outside the C library."""

    executed: set[str] = field(default_factory=set)
    needs: set[str] = field(default_factory=set)
    """The features without which they would have run otherwise."""
    asked: set[str] = field(default_factory=set)
    """`cpu` for its features or its name, and `length` for its vector length."""
    lacked: set[tuple[str, str]] = field(default_factory=set)
    """Each file that tried to use a feature which the CPU lacks, with that feature."""
    serves: bool = False
    """Whether one has bound a socket, and so may work for other tests."""
    has_threads: bool = False
    orders_memory: bool = False
    """Whether a build's own code ran an atomic operation or a barrier of aarch64."""

    @property
    def is_particular(self) -> bool:
        """Whether any CPU of the architecture could have run them otherwise."""
        return bool(self.asked or self.needs - {"neon", "sse2"})

    @property
    def depends_on_length(self) -> bool:
        return "length" in self.asked or not self.needs.isdisjoint(_HAS_LENGTH)


@dataclass
class Record:
    """What the processes of one run of a check executed."""

    arch: str
    lacking: Collection[str]
    """The features that the CPU lacks. Some libraries learn that by trying an instruction."""
    functions: Callable[[str], FunctionNames]
    """Those of a file, by its path in the cell."""
    is_whole: bool = True
    cases: dict[str | None, Usage] = field(default_factory=dict)
    """By `$LAB_CASE`, which has a tab between nested tests' names. Empty if nothing ran."""
    sites: dict[tuple[str, ...], Site] = field(default_factory=dict)
    tally: Tally | None = None
    profile: Profile | None = None
    """What the `tally` comes to, once every job has been added."""

    @property
    def executed(self) -> set[str]:
        return {name for usage in self.cases.values() for name in usage.executed}

    def executed_by_file(self) -> dict[str, tuple[str, ...]]:
        found, executed = defaultdict[str, set[str]](set), self.executed
        for site in self.sites.values():
            if site.owner == "software" and not site.only_asks:
                found[site.file] |= executed.intersection(site.features)
        return {file: tuple(sorted(found[file])) for file in sorted(found) if found[file]}

    def place_of(self, site: Site) -> str:
        """Return the name of the site's function if it is in a program, and else that of its file."""
        name = site.file.rpartition("/")[2]
        return ("" if ".so" in name else self.functions(site.file).at(site.offset)) or name

    def add_job(self, folder: Path) -> None:
        try:
            self._add_lines(plugin_lines(folder))
        except (ValueError, LookupError):  # A process was killed as it wrote, or the software wrote there.
            self.is_whole = False

    def _add_lines(self, lines: list[list[str]]) -> None:
        names = {key: name for kind, key, name in lines if kind == "name"}
        static = {file for kind, _, file in lines if kind == "start"} - {"0"}
        for kind, case, rest in (line for line in lines if line[0] != "name"):
            usage = self.cases.setdefault(names.get(case, "").strip("\t") or None, Usage())
            key, _, details = rest.partition(" ")
            file = names.get(key, GENERATED)
            if kind == "code" and self.arch in isa.ARCHES:
                self._add_code(usage, file, details, is_static=key in static)
            elif kind == "work" and self.tally:
                key, offset, size, *counts = details.split(" ")
                test = names.get(case, "").strip("\t").partition("\t")[0] or None
                self.tally.add(
                    test,
                    names.get(key, GENERATED),
                    (int(offset, 16), int(size, 16)),
                    [int(one, 16) for one in counts],
                )
            elif kind == "threads":
                usage.has_threads = True
            elif kind == "serves":
                usage.serves = True
            elif kind == "asks":
                usage.asked |= {"cpu", "length"} if rest == "all" else {rest}
            elif (
                kind in ("resolver", "getauxval")
                and not is_system_library(file)
                and not _only_picks_atomics(details)
            ):
                usage.asked.add("cpu")

    def _add_code(self, usage: Usage, file: str, details: str, *, is_static: bool) -> None:
        offset, code, before = details.split(" ")
        text, features = _decoded(self.arch, code)
        is_stripped = is_static and not self.functions(file)
        function = self.functions(file).at(int(offset, 16)) if is_static and features else ""
        is_system = is_system_library(file) or (bool(function) and is_system_function(function))
        # The C library tells `sysconf` the caches' sizes.
        if "ctr_el0" in text.lower() or (_ASKS_CPU.match(text) and not is_system):
            usage.asked.add("cpu")
        usage.orders_memory |= bool(_ORDERS_MEMORY.match(text) and BUILT.match(file)) and not is_system
        if not features:
            return
        if lacked := {(file, name) for name in features if name in self.lacking}:
            usage.asked.add("cpu")
            usage.lacked |= lacked
            return
        owner: Owner = "system" if is_system else "either" if is_stripped else "software"
        if owner != "system" and not (before and is_guarded(self.arch, bytes.fromhex(before + code), 8)):
            usage.needs.update(features)
        if owner == "either" and "sve" in features:
            owner = "system" if _MOVES_BYTES.match(text) else "software"
        site = Site(features, owner, file, int(offset, 16), bool(_ASKS_LENGTH.match(text)))
        self.sites[file, offset, code] = site
        if owner == "software" and site.only_asks:
            usage.asked.add("length")
        elif owner != "system" and text:
            usage.executed.update(features)


@lru_cache(maxsize=1 << 17)
def _decoded(arch: str, code: str) -> tuple[str, tuple[str, ...]]:
    """Return the text of the instruction whose bytes are `code` in hex, and all the features that it uses."""
    bytes_ = bytes.fromhex(code)
    features = [name for _, names in isa.beyond_baseline(arch, bytes_) for name in names]
    if not (instruction := isa.decode(arch, bytes_)):
        return ("(unknown)", tuple(features)) if features else ("", ("unknown",))
    features += filter(None, [_INCLUDES.get(name) for name in features])
    if arch in _BY_REGISTER and re.search(_BY_REGISTER[arch][1], instruction.text):
        features.append(_BY_REGISTER[arch][0])
    return instruction.text, tuple(dict.fromkeys(features))


def _only_picks_atomics(code: str) -> bool:
    """Return whether the `code` after a call of `getauxval` is the compiler's, which keeps only LSE's bit."""
    texts = " ; ".join(_texts(code))
    return bool(re.search(r"ubfx [wx]0, [wx]0, #8, #1", texts) and re.search(r"adrp|strb", texts))


def _texts(code: str) -> Iterator[str]:
    return (_decoded("aarch64", code[at : at + 8])[0] for at in range(0, len(code), 8))
