"""Translate the line numbers in base's output to those of the patched sources."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from pathlib import Path, PurePosixPath

from lab.system.files import same_bytes, walk

# As compilers, Python, shells, Perl and hand-written assertions say it. The file may be left out.
_LOCATION = re.compile(
    r"""(?:(?<![\w.+/-])(?P<file>[\w.+/-]++)(?::[ ]?|\((?=\d++[,)])|["']?[,:]?[ ](?:at[ ]|on[ ])?[Ll]ine:?[ ])
    |\b[Ll]ine[:=]?[ ]?)(?P<line>\d{1,8})\b""",
    re.VERBOSE,
)
_DECORATION = re.compile(r"`|\(anonymous namespace\)|<.*>|\(.*")
_WORD_LINE = re.compile(r"\b[Ll]ine\b")


class MovedLines:
    """Where the lines of base's sources are on the patched side. The trees are read when first needed."""

    def __init__(self, trees: Callable[[], Iterable[tuple[Path, Path]]] = tuple) -> None:
        """`trees` gives the base and patched folders of each source."""
        self._trees = trees
        self._numbers: dict[Path, dict[int, int]] = {}

    def follow(self, text: str, patched: str) -> str:
        """Return base's `text` with the patched side's line numbers, preferring those in `patched`."""
        mentioned = {match[0] for match in _LOCATION.finditer(patched)}

        def move(match: re.Match[str]) -> str:
            before = match[0].removesuffix(match["line"])
            numbers = self._candidates(match["file"], int(match["line"]), bool(_WORD_LINE.search(before)))
            options = [f"{before}{number}" for number in numbers]
            return next((option for option in options if option in mentioned), options[0])

        return _LOCATION.sub(move, text)

    def is_edited(self, place: str) -> bool:
        """Return whether base's line at `FILE:LINE`, or else the name `place`, has gone from its file."""
        if not (match := _LOCATION.fullmatch(place)):
            return [True, False] in self._mentions(place)
        line, pairs = int(match["line"]), self._by_name.get(PurePosixPath(match["file"] or "").name, [])
        return any(set(_lines(base)[line - 1 : line]) - set(_lines(patched)) for base, patched in pairs)

    def is_one_sided(self, function: str) -> bool:
        """Return whether the change brings the `function`'s name, or takes it away."""
        sides = list(self._mentions(function))
        return any(base for base, _ in sides) != any(patched for _, patched in sides)

    def _mentions(self, name: str) -> Iterator[list[bool]]:
        """Yield for each changed file whether each side of it has the last word of the C or C++ `name`."""
        word = _DECORATION.sub("", name).rpartition(" ")[2].rpartition("::")[2] or name
        pattern = re.compile(rb"\b%s\b" % re.escape(word.encode()))
        return ([bool(pattern.search(text)) for text in pair] for pair in self._changed_texts)

    @cached_property
    def _changed_texts(self) -> list[list[bytes]]:
        return [[b"\n".join(_lines(path)) for path in pair] for pair in self._changed]

    def _candidates(self, file: str | None, line: int, has_word_line: bool) -> list[int | str]:
        parts = tuple(part for part in PurePosixPath(file or "").parts if part not in ("/", ".."))
        named = self._by_name.get(parts[-1], []) if parts else []
        if not named:
            return [line, *(self._moved(*pair, line) for pair in self._changed if has_word_line)]
        # The folders tell files of one name apart, unless it was compiled from a copy.
        meant = [pair for pair in named if pair[0].parts[-len(parts) :] == parts] or named
        return [self._moved(*pair, line) for pair in meant]

    def _moved(self, base: Path, patched: Path, line: int) -> int | str:
        if _same(base, patched):
            return line
        if base not in self._numbers:
            old, new = (_lines(path) for path in (base, patched))
            self._numbers[base] = dict(_pair_lines(old, new))
        return self._numbers[base].get(line, f"{line} (a line that the change removes)")

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Path, Path]]]:
        files: dict[str, list[tuple[Path, Path]]] = {}
        for base, patched in self._trees():
            for entry in walk(base):
                if entry.is_file(follow_symlinks=False):
                    path = Path(entry.path)
                    files.setdefault(entry.name, []).append((path, patched / path.relative_to(base)))
        return files

    @cached_property
    def _changed(self) -> list[tuple[Path, Path]]:
        return [pair for pairs in self._by_name.values() for pair in pairs if not _same(*pair)]


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _same(base: Path, patched: Path) -> bool:
    return _is_plain(patched) and (base.samefile(patched) or same_bytes(base, patched))


def _lines(path: Path) -> list[bytes]:
    return [line.strip() for line in path.read_bytes().split(b"\n")] if _is_plain(path) else []


def _pair_lines(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int]]:
    """The old and new number of each line that stayed, was edited in place, or was moved."""
    edits = SequenceMatcher(None, old, new).get_opcodes()
    added = {new[j]: j for tag, _, _, first, end in edits if tag != "equal" for j in range(first, end)}
    for tag, start, stop, first, end in edits:
        for i in range(start, stop):
            if tag != "equal" and old[i] in added and old[i] not in new[first:end]:
                yield i + 1, added[old[i]] + 1
            elif tag == "equal":
                yield i + 1, first + i - start + 1
            elif (stop - start) * (end - first) < 10_000:
                for like in get_close_matches(old[i], new[first:end], n=1):
                    yield i + 1, new.index(like, first) + 1
