"""Compares printed output: the numbers by value, and the text between them exactly, apart from spacing."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from lab.checks.numerics.differences import Differences
from lab.checks.numerics.formats import Mismatch
from lab.system.text import printable, shorten

_NUMBER = r"""[-+]?(?:
    0x(?:[0-9a-f]++\.?[0-9a-f]*+|\.[0-9a-f]++)(?:p[-+]?[0-9]++)?
  | (?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[ed][-+]?[0-9]++)?
  | (?:inf(?:inity)?|nan)\b)"""
# Digits inside a word, as in x86_64, are text.
_TOKEN = re.compile(rf"(?<![\w.])({_NUMBER})|(\w++|\S|\n)", re.VERBOSE | re.IGNORECASE)
_PIECE = 1 << 18
_BATCH = 1 << 14

Token = tuple[str, str, int]
"""A number or else a piece of text, and its line."""


def compare_text(name: str, paths: tuple[Path, Path], unit: np.dtype[Any], into: Differences) -> bool:
    """Add the differences between two text files to `into`. Return whether either held anything."""
    unequal: list[tuple[str, str, str]] = []
    seen, line, column = False, 0, 0
    try:
        for ours, theirs in zip_longest(_tokens(paths[0]), _tokens(paths[1])):
            if ours is None or theirs is None or ours[1] != theirs[1]:
                raise _mismatch(name, ours, theirs, seen)
            seen = True
            if not ours[0]:
                continue
            line, column = ours[2], column + 1 if ours[2] == line else 1
            into.elements += 1
            if ours[0] != theirs[0] and not _same(ours[0], theirs[0]):
                unequal.append((f"{name} line {line}, number {column}", ours[0], theirs[0]))
                if len(unequal) == _BATCH:
                    _count(unequal, unit, into)
    finally:
        _count(unequal, unit, into)
    return seen


def _count(unequal: list[tuple[str, str, str]], unit: np.dtype[Any], into: Differences) -> None:
    def describe(i: int) -> tuple[str, str, str]:
        return unequal[i][0], shorten(unequal[i][1], 60), shorten(unequal[i][2], 60)

    if unequal:
        values, references = (np.array([_value(row[side]) for row in unequal]) for side in (1, 2))
        into.add_unequal(values, references, unit, describe)
        unequal.clear()


def _tokens(path: Path) -> Iterator[Token]:
    """Yield the numbers, words and line ends of a file, without blank lines or a last newline."""
    line, last_line, rest = 1, 0, ""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        while text := rest + (piece := file.read(_PIECE)):
            # Hold back what may be half a token.
            cut = (max(map(text.rfind, " \n\t,;")) + 1 if piece else 0) or len(text)
            text, rest = text[:cut], text[cut:]
            for number, word in _TOKEN.findall(text):
                if word == "\n":
                    line += 1
                    continue
                if 0 < last_line < line:
                    yield "", "\n", last_line
                last_line = line
                yield number, word, line


def _value(text: str) -> float:
    text = text.lower()
    try:
        return float.fromhex(text) if "x" in text else float(text.replace("d", "e"))
    except OverflowError:
        return -math.inf if text[0] == "-" else math.inf


def _same(a: str, b: str) -> bool:
    """Whether two spellings are one number. A 64-bit checksum has more digits than a double keeps."""
    x, y = _value(a), _value(b)
    return x == y and math.copysign(1, x) == math.copysign(1, y) and _exact(a) == _exact(b)


def _exact(text: str) -> object:
    text = text.lower()
    try:
        if "x" not in text:
            return Decimal(text.replace("d", "e"))
        digits, _, power = text.partition("p")
        whole, _, fraction = digits.partition(".")
        numerator, exponent = int(whole + fraction, 16), int(power or 0) - 4 * len(fraction)
    except (InvalidOperation, ValueError):
        return text
    return Fraction(numerator) * Fraction(2) ** exponent if abs(exponent) < 20_000 else text


def _mismatch(name: str, ours: Token | None, theirs: Token | None, seen: bool) -> Mismatch:
    def show(token: Token) -> str:
        if token[1] == "\n":
            return "the end of the line"
        return f"`{shorten(printable(token[0] or token[1]) or ascii(token[1]), 60)}`"

    if ours and theirs:
        detail = f"{name} line {ours[2]} has {show(ours)} where the reference has {show(theirs)}"
        ragged = {ours[1], theirs[1]} == {"", "\n"}
        return Mismatch("different shapes" if ragged else "different text", detail)
    if not seen:
        return Mismatch("no output", f"the reference's {name} is empty" if ours else f"{name} is empty")
    if ours:
        return Mismatch("different shapes", f"{name} goes on after the reference's ends, at line {ours[2]}")
    return Mismatch("different shapes", f"{name} ends before the reference's does")
