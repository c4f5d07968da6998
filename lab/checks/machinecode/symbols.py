"""Name the function at an offset in a program's file."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from lab.checks.machinecode.elf import Elf, Unreadable


class FunctionNames:
    """The functions of one ELF file. It is false if that is stripped, or can't be read."""

    def __init__(self, path: Path | None, *, exported: bool = False) -> None:
        """With `exported`, a stripped file still gives the functions that it exports."""
        self._functions: list[tuple[int, int, str]] = []
        self.sources: set[str] = set()
        """The names of the files that it was compiled from."""
        with suppress(Unreadable, OSError, IndexError):
            if path:
                self._read(path, exported)

    def _read(self, path: Path, exported: bool) -> None:
        with path.open("rb") as file:
            elf = Elf(file, 0, path.stat().st_size)
            symbols = elf.symbols or (elf.dynamic_symbols if exported else [])
        self.sources = {one.name.rpartition("/")[2] for one in symbols if one.names_source}
        named = (one for one in symbols if one.starts_function and one.section > 0 and one.names_something)
        placed = ((one, elf.sections[one.section]) for one in named)
        self._functions = sorted(
            (one.value - at.address + at.offset, one.size, one.name) for one, at in placed
        )

    def __bool__(self) -> bool:
        return bool(self._functions)

    def starting_at(self, offset: int) -> list[str]:
        first, end = (bisect_left(self._functions, (at,)) for at in (offset, offset + 1))
        return [name for _, _, name in self._functions[first:end]]

    def at(self, offset: int) -> str:
        index = bisect_right(self._functions, offset, key=lambda function: function[0])
        start, size, name = self._functions[index - 1] if index else (0, 0, "")
        return name if not size or offset < start + size else ""


def function_names(path: Path | None, *, exported: bool = False) -> FunctionNames:
    """Return those of `path`, which many checks may run."""
    with suppress(OSError):
        status = path and path.stat()
        return _remembered(path, exported, status and (status.st_ino, status.st_size, status.st_ctime_ns))
    return FunctionNames(None)


@lru_cache(maxsize=16)
def _remembered(path: Path | None, exported: bool, _version: object) -> FunctionNames:
    return FunctionNames(path, exported=exported)
