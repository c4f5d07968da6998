"""Decide how this machine provides each target that a user named: natively, emulated or not at all."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lab.errors import UsageError
from lab.targets.architectures import ARCHITECTURES
from lab.targets.model import Observed, Target, length_fields, lengths, unequal_lengths
from lab.targets.table import Table, is_glob, matching, unknown_target


@dataclass(frozen=True)
class Cpu:
    """A target, and how this machine provides it."""

    target: Target
    emulated: bool
    unavailable: str | None = None
    """Why it can't run here."""
    named: bool = True
    """False if only a glob chose it."""

    @property
    def name(self) -> str:
        return self.target.name


def is_exactly(target: Target, machine: Observed) -> bool:
    """Whether `machine` is the very CPU of `target`. A better one would hide an illegal instruction."""
    if target.arch != machine.arch or target.page_size not in (None, machine.page_size):
        return False
    # Only the probe learns the other lengths.
    if target.sve_bits not in (None, machine.sve_bits) or unequal_lengths(target, machine):
        return False
    if target.qemu is None and target.part is None:
        has = set(machine.features)
        return has.isdisjoint(target.without or ()) and has.issuperset(target.features)
    same_part = target.part is not None and target.part == machine.part
    return same_part and not target.forbidden_among(machine.features)


def _native(target: Target, machine: Observed) -> Cpu:
    known = {field: bits for field, bits in length_fields(machine).items() if bits}
    own = {"features": target.known_among(machine.features), "without": None, **known}
    return Cpu(target.model_copy(update=own), emulated=False)


def _on_machine(target: Target, machine: Observed) -> Cpu:
    if is_exactly(target, machine):
        return _native(target, machine)
    if target.qemu is None:
        return Cpu(target, emulated=False, unavailable="QEMU can't emulate it, and this machine is not one")
    return Cpu(target, emulated=True)


def _for_architecture(arch: str, table: Table, machine: Observed) -> Cpu:
    default = table[ARCHITECTURES[arch].default_target]
    if arch != machine.arch:
        return Cpu(default.model_copy(update={"name": arch, "aliases": ()}), emulated=True)
    return _native(Target(name=arch, arch=default.arch, known=default.known, march="native"), machine)


def choose(patterns: Iterable[str], table: Table, machine: Observed) -> tuple[Cpu, ...]:
    chosen: dict[str, Cpu] = {}
    for pattern in patterns:
        if pattern in ARCHITECTURES:
            chosen[pattern] = _for_architecture(pattern, table, machine)
            continue
        targets = matching(pattern, table)
        if not targets:
            raise UsageError(unknown_target(pattern, table))
        for target in targets:
            named = not is_glob(pattern) or (target.name in chosen and chosen[target.name].named)
            chosen[target.name] = replace(_on_machine(target, machine), named=named)
    return tuple(chosen.values())


def mismatch(cpu: Cpu, seen: Observed) -> str | None:
    """Describe how the CPU that the probe has `seen` differs from `cpu`'s target, if it does."""
    target = cpu.target
    if seen.arch != target.arch:
        return f"it is {seen.arch}, not {target.arch}"
    differences = []
    if lacks := [name for name in target.features if name not in seen.features]:
        differences.append(f"it lacks {', '.join(lacks)}")
    if extra := target.forbidden_among(seen.features):
        differences.append(f"it also has {', '.join(extra)}")
    for name, bits in lengths(target).items():
        if (real := lengths(seen).get(name, "none")) != bits:
            differences.append(f"its {name} length is {real}, not {bits}")
    if target.page_size not in (None, seen.page_size):
        differences.append(f"its pages are {seen.page_size} bytes, not {target.page_size}")
    return "; ".join(differences) or None
