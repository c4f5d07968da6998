"""One pass over some ELF files, gathering what the `binary` check asks about."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase, translate

from lab.checks.machinecode import isa
from lab.checks.machinecode.baseline import Baseline
from lab.checks.machinecode.elf import Elf
from lab.checks.machinecode.frames import Frame
from lab.checks.machinecode.functions import Function, functions
from lab.checks.machinecode.system_code import is_guarded, is_system_function

FRAME_ARCHES = ("aarch64", "x86_64")
# A version that is not a number, and the release that brought it.
_GLIBC_MARKERS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


@dataclass(frozen=True, slots=True)
class BaselineViolation:
    """One function's instructions beyond the baseline."""

    function: str
    count: int
    features: tuple[str, ...]
    example: str


@dataclass(kw_only=True)
class CodeSurvey:
    """Collects stack frames and instructions beyond a baseline. Its first five fields are its settings."""

    patterns: tuple[str, ...]
    wants_frames: bool
    lengths: Mapping[str, int]
    baseline: Baseline | None
    allowed: tuple[str, ...]

    functions: int = 0
    unclaimed_bytes: int = 0
    matched: set[str] = field(default_factory=set)
    frames: list[tuple[str, Frame]] = field(default_factory=list)
    violations: list[BaselineViolation] = field(default_factory=list)
    excused: int = 0
    """Functions that go beyond the baseline and are on the allow-list."""

    def add(self, elf: Elf, where: str) -> None:
        """Survey the functions of `elf`. `where` names the object, for when there are several."""
        selected = any_of(self.patterns or ["*"])
        for function in functions(elf):
            names = [name for name in function.names if selected.match(name)]
            if not names:
                continue
            self.matched.update(glob for glob in self.patterns for name in names if fnmatchcase(name, glob))
            label = f"{names[0]} ({where})" if where else names[0]
            if function.role == "unclaimed":
                self.unclaimed_bytes += len(function.code)
            elif function.role == "function":
                self.functions += 1
                if self.wants_frames:
                    self.frames.append((label, _frame(elf.arch, function.code, self.lengths)))
            if self.baseline and (violation := _violation(self.baseline, function, label)):
                # A compiler's clones, such as kernel.cold and kernel.isra.0, go with the original.
                stems = {*function.names, *(name.partition(".")[0] for name in function.names)}
                if any(fnmatchcase(name, pattern) for name in stems for pattern in self.allowed):
                    self.excused += 1
                else:
                    self.violations.append(violation)


@dataclass
class SymbolSurvey:
    """Collects the symbols and glibc versions that ELF objects export and import."""

    exported: set[str] = field(default_factory=set)
    imported: set[str] = field(default_factory=set)
    glibc: dict[tuple[int, ...], set[str]] = field(default_factory=dict)
    """The symbols that need each version."""

    def add(self, elf: Elf) -> None:
        for symbol in elf.dynamic_symbols if elf.is_shared_library else elf.symbols + elf.dynamic_symbols:
            if symbol.names_something and not symbol.is_local:
                (self.exported if symbol.section else self.imported).add(symbol.name)
        for version, names in elf.needed_versions().items():
            if match := re.fullmatch(r"GLIBC_(\d+(\.\d+)+)", _GLIBC_MARKERS.get(version, version)):
                self.glibc.setdefault(version_number(match[1]), set()).update(names or [version])


def version_number(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)) or "(?!)")


def _frame(arch: str, code: bytes, lengths: Mapping[str, int]) -> Frame:
    if arch == "aarch64":
        from lab.checks.machinecode import arm_frames

        return arm_frames.frame(code, lengths)
    from lab.checks.machinecode import x86_frames

    return x86_frames.frame(code)


def _violation(baseline: Baseline, function: Function, label: str) -> BaselineViolation | None:
    arch, code = baseline.arch, function.code
    counts: Counter[tuple[str, ...]] = Counter()
    first = len(code)
    for offset, features in isa.beyond_baseline(arch, code):
        if not baseline.features.issuperset(features) and not is_guarded(arch, code, offset):
            counts[features] += 1
            first = min(first, offset)
    if not counts or any(map(is_system_function, function.names)):
        return None
    beyond = sorted(set().union(*counts) - baseline.features)
    return BaselineViolation(label, counts.total(), tuple(beyond), isa.text_at(arch, code, first))
