"""The junk that one run gets, as the plugin's junk.c reads it."""

from dataclasses import dataclass

V0, P0, FFR, FLAGS, SP = 32, 64, 80, 81, 82
"""The numbers of plugin.h."""
UNDEFINED = (*range(8), *range(9, 18), *range(V0, FLAGS + 1))
"""The registers that may get junk."""
NAN, INFINITY = 0, 1
_MOST_PROTOTYPES = 2000  # The plan is one argument of a command.


@dataclass(frozen=True)
class Prototype:
    """The sizes of a function's arguments in bytes, in the order of their registers."""

    integers: tuple[int, ...] = ()
    floats: tuple[int, ...] = ()
    result: str = "none"
    """`x` or `v`, for a result in x0 or v0."""

    def size_in(self, register: int) -> int:
        sizes, index = (self.integers, register) if register < V0 else (self.floats, register - V0)
        return sizes[index] if index < min(len(sizes), 8) else 0


@dataclass(frozen=True)
class Plan:
    """Which kernels get which junk, and in which registers. Both are ranges, for a search to halve."""

    pattern: int = NAN
    kernels: tuple[int, ...] = (0, 2**64 - 1)
    registers: tuple[int, ...] = UNDEFINED
    prototypes: tuple[tuple[int, Prototype], ...] = ()
    spared: tuple[int, ...] = ()
    canaries: bool = False
    """Whether a register that must be kept gets a mark in place of a zero."""

    def __str__(self) -> str:
        registers = self.registers or (1, 0)
        head = (self.pattern, self.canaries, self.kernels[0], self.kernels[-1], registers[0], registers[-1])
        lines = [" ".join(f"{number:x}" for number in head)]
        for key, prototype in self.prototypes[:_MOST_PROTOTYPES]:
            sizes = bytes(prototype.size_in(first + index) for first in (0, V0) for index in range(8))
            lines.append(f"{key:x} {sizes.hex()}{prototype.result[0]}")
        return "\n".join([*lines, *(f"{key:x} -" for key in self.spared), ""])


def register_name(number: int) -> str:
    if number >= FFR:
        return ("ffr", "the condition flags", "sp")[number - FFR]
    return f"{'xvp'[number // 32]}{number % 32}"
