"""Search a log of any size for known words, a block at a time."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO

from lab.system.text import printable

BLOCK = 1 << 20
REACH = 2000
"""How many bytes of a line are read on each side of a word."""
LAB_PREFIX = "[lab] "

_COLOUR = re.compile(rb"\x1b\[[0-9;]*+[mK]")
_LARGE = BLOCK // 2
_HASH_BITS = 20
_MULTIPLIER = 0x9E3779B1


@dataclass(frozen=True)
class Block:
    """A piece of a log, of at most about BLOCK bytes."""

    data: bytes
    """Without colours, and after a newline of its own, so that a word can be tied to the start of a line."""
    start: int
    end: int
    """Offsets in the file."""
    lines_before: int

    def lines_with(self, words: Collection[bytes]) -> list[tuple[int, int]]:
        """Return the span in `data` of each line that holds one of `words`, unless the lab wrote it."""
        return sorted({span for word in words for span in self._spans(word)})

    def _spans(self, word: bytes) -> Iterator[tuple[int, int]]:
        data, end = self.data, 0
        while (at := data.find(word, end)) >= 0:
            at += word.startswith(b"\n")
            low, high = max(0, at - REACH), min(len(data), at + REACH)
            start = max(data.rfind(b"\n", low, at) + 1, data.rfind(b"\r", low, at) + 1, low)
            breaks = (data.find(b"\n", at, high), data.find(b"\r", at, high))
            end = min((i for i in breaks if i >= 0), default=high)
            if not data.startswith(b"[lab] ", start):
                yield start, end

    def text(self, start: int, end: int) -> str:
        return decode(self.data[start:end])

    def line_number(self, position: int) -> int:
        return self.lines_before + max(1, self.data.count(b"\n", 0, position))

    def holds(self, words: Collection[bytes]) -> set[bytes]:
        """Return those of `words` that occur in this block."""
        if len(self.data) < _LARGE:
            return {word for word in words if word in self.data}
        present: set[bytes] = set()
        absent: list[bytes] = []
        for word in sorted(self._may_hold(words), key=len):
            if not any(part in word for part in absent) and word in self.data:
                present.add(word)
            else:
                absent.append(word)
        return present

    def _may_hold(self, words: Collection[bytes]) -> Collection[bytes]:
        """Return those of `words` that a quick filter can't rule out.

        Each search for a word reads the whole block, so a large one is first read once to note its aligned
        groups of four bytes. A word is there only if, at one of four alignments, all its groups are.
        """
        import numpy as np

        hashes: Any = np.frombuffer(self.data, "<u4", len(self.data) // 4) * np.uint32(_MULTIPLIER)
        hashes >>= 32 - _HASH_BITS
        table = np.zeros(1 << _HASH_BITS, bool)
        table[hashes.astype(np.intp)] = True
        seen = table.data.__getitem__
        return {word for word in words if any(all(map(seen, groups)) for groups in _groups(word))}


@cache
def _groups(word: bytes) -> list[list[int]]:
    return [
        [
            (int.from_bytes(word[i : i + 4], "little") * _MULTIPLIER & 0xFFFFFFFF) >> (32 - _HASH_BITS)
            for i in range(alignment, len(word) - 3, 4)
        ]
        for alignment in range(4)
    ]


def _count_lines(data: bytes) -> int:
    if len(data) < _LARGE:
        return data.count(b"\n")
    import numpy as np

    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def decode(data: bytes) -> str:
    """Return `data` as printable text, with each carriage return as a line break."""
    return printable(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").decode(errors="replace"))


def blocks(file: BinaryIO, start: int = 0) -> Iterator[Block]:
    """Yield `file` from byte `start`, cut at line ends. The pieces of a line longer than a block overlap."""
    file.seek(0)
    offset = lines = 0
    while offset < start and (data := file.read(min(BLOCK, start - offset))):
        offset += len(data)
        lines += _count_lines(data)
    while data := file.read(BLOCK):
        step = len(data)
        if step == BLOCK:
            if (last := data.rfind(b"\n")) >= 0:
                data, step = data[: last + 1], last + 1
            else:
                step -= 2 * REACH
        plain = _COLOUR.sub(b"", data) if b"\x1b" in data else data
        yield Block(b"\n" + plain, offset, offset + len(data), lines)
        offset += step
        lines += _count_lines(data)
        file.seek(offset)
