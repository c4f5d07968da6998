"""Name the function at an offset in a program's file."""

from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

from lab.checks.machinecode.elf import Elf, Unreadable


class FunctionNames:
    """The functions of one ELF file. It is false if that is stripped, or can't be read."""

    def __init__(self, path: Path | None) -> None:
        self._functions: list[tuple[int, int, str]] = []
        with suppress(Unreadable, OSError, IndexError):
            self._functions = sorted(_functions(path)) if path else []

    def __bool__(self) -> bool:
        return bool(self._functions)

    def at(self, offset: int) -> str:
        index = bisect_right(self._functions, offset, key=lambda function: function[0])
        start, size, name = self._functions[index - 1] if index else (0, 0, "")
        return name if not size or offset < start + size else ""


def _functions(path: Path) -> list[tuple[int, int, str]]:
    with path.open("rb") as file:
        elf = Elf(file, 0, path.stat().st_size)
        named = (
            one for one in elf.symbols if one.starts_function and one.section > 0 and one.names_something
        )
        placed = ((one, elf.sections[one.section]) for one in named)
        return [(one.value - section.address + section.offset, one.size, one.name) for one, section in placed]
