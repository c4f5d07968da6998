"""The changed lines of code: from the two sides' trees, and from the patches that a recipe applies itself."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from lab.checks.instruments.coverage import fortran
from lab.checks.instruments.coverage.c_text import Text
from lab.checks.instruments.coverage.line_matcher import LineMatcher
from lab.checks.instruments.coverage.located import survives_copying
from lab.results.coverage import is_test
from lab.sources import diffs
from lab.sources.trees import same_file
from lab.system.digests import file_digest
from lab.system.files import files_in
from lab.toolchains import commands
from lab.toolchains.languages import LANGUAGES

if TYPE_CHECKING:
    from lab.toolchains.statements import Statements

_HEADERS = (*commands.HEADERS, *commands.FORTRAN_HEADERS, ".inc")
# Code that no probe can go into: assembly, templates of C files, and other languages.
_OTHER_CODE = re.compile(r".*\.(s|asm|py|pyx|pxd|rs|go|cu|cuh|cl|ispc|y|l|fypp|(c|h|cc|cpp|hpp|f90|f)\.\w+)")
_ASSERTS = re.compile(r"(?:[A-Z\d]+_)*D?(?:ASSERT|EXPECT|CHECK|REQUIRE)(?:_[A-Z\d]+)*")
_ASSERTION = re.compile(rf"\s*{_ASSERTS.pattern} *\([^;]*;?[^;]*$")
_MACRO = re.compile(r"\b[A-Z][A-Z\d_]{2,} *\(")
_COMMON_LINE = 20
"""A line that more deleted files have says nothing of where a file came from."""
_LARGEST_PATCH = 16 << 20


@dataclass(frozen=True)
class Hunk:
    """Changed lines with their context. Each line starts with a space, `-` or `+`."""

    old_start: int
    start: int
    """How many lines of the new file come before it."""
    lines: tuple[str, ...]

    @property
    def new_lines(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "-"]

    @property
    def added(self) -> list[int]:
        marks = (line[0] for line in self.lines if line[0] != "-")
        return [number for number, mark in enumerate(marks, self.start + 1) if mark == "+"]

    def __str__(self) -> str:
        old = f"{self.old_start + 1},{len(self.lines) - len(self.added)}"
        return "\n".join([f"@@ -{old} +{self.start + 1},{len(self.new_lines)} @@", *self.lines, ""])


@dataclass(frozen=True)
class ChangedFile:
    """One file of code that the change adds lines to."""

    source: str
    file: str
    hunks: tuple[Hunk, ...]
    path: Path | None = None
    """The whole file, unless only a patch of it is known."""
    namesakes: tuple[tuple[str, Path], ...] = ()
    """The other files of that name, as `SOURCE/FILE`."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.file).name

    @property
    def takes_probes(self) -> bool:
        return self.is_preprocessed or self.statements is not None

    @property
    def is_preprocessed(self) -> bool:
        """Whether it is C or Fortran, whose probes are put in as it is compiled."""
        return self.name.lower().endswith(commands.CODE + _HEADERS)

    @cached_property
    def statements(self) -> "Statements | None":
        """Set if its probes are put in beforehand, in a copy of the file."""
        language = next((one for one in LANGUAGES if self.name.endswith(one.suffixes)), None)
        return language.statements(self.path.read_bytes()) if language and self.path else None

    @cached_property
    def code(self) -> dict[int, bool]:
        """The changed lines with more than comments and braces, and whether each could take a probe."""
        if self.statements:
            added, sites = (line for hunk in self.hunks for line in hunk.added), self.statements.sites
            return {line: bool(sites[line]) for line in added if line in sites}
        if self.path:
            parts = [(0, _lines(self.path), [line for hunk in self.hunks for line in hunk.added])]
        else:
            parts = [(hunk.start, _outside_comments(hunk.new_lines), hunk.added) for hunk in self.hunks]
        return {
            start + line: is_plain and self.takes_probes
            for start, lines, added in parts
            for line, is_plain in sorted(_code(self.name, lines, {one - start for one in added}))
        }

    @cached_property
    def _copyable(self) -> frozenset[str]:
        lines = map(str.strip, _lines(self.path)) if self.path and self.is_preprocessed else ()
        return frozenset(filter(survives_copying, lines))

    def _directives(self) -> set[str]:
        lines = map(str.strip, _lines(self.path)) if self.path else ()
        return {line for line in lines if line.startswith("#") and line != "#pragma once"}

    def _is_amalgamation_of(self, other: "ChangedFile") -> bool:
        """Return whether it has the code of `other`. A tool may rewrite a few lines, as to add `inline`."""
        ours, theirs = self._copyable, other._copyable
        if not theirs:
            return False
        if ours == theirs:  # Twins may differ in nothing but what they include or define.
            return self.name != other.name and other._directives() <= self._directives()
        # Twins for two CPUs or types share most lines too, but neither is much the longer.
        return theirs <= ours or (4 * len(theirs - ours) <= len(theirs) and 2 * len(ours) >= 3 * len(theirs))

    def is_assertion(self, line: int) -> bool:
        """Return whether the added `line` asserts, or has a test's macro. Those hide code for failures."""
        hunk = next(hunk for hunk in self.hunks if hunk.start < line <= hunk.start + len(hunk.new_lines))
        text = hunk.new_lines[line - hunk.start - 1]
        return bool(_MACRO.search(text) if is_test(self.file) else _ASSERTION.match(text))

    def for_launcher(self, ids: Mapping[int, int], files: Iterable["ChangedFile"]) -> dict[str, object]:
        """Return what `located` needs. `ids` numbers the lines of `code`; `files` are all that changed."""
        hunks = [
            {
                "start": hunk.start,
                "lines": [line.strip() for line in hunk.new_lines],
                "ids": [(line - hunk.start - 1, ids[line]) for line in hunk.added if line in ids],
            }
            for hunk in self.hunks
        ]
        return {
            "path": f"{self.source}/{self.file}",
            "holds": [f"{one.source}/{one.file}" for one in files if self._is_amalgamation_of(one)],
            "sha256": self.path and file_digest(self.path),
            "namesakes": [(name, file_digest(path)) for name, path in self.namesakes],
            "hunks": [hunk for hunk in hunks if hunk["ids"]],
        }


def changed_files(
    base: Mapping[str, Path], patched: Mapping[str, Path], auxiliary: Iterable[str]
) -> list[ChangedFile]:
    """Compare the folders of each source. Of the `auxiliary` ones, only patches count."""
    old, new = (_files(side) for side in (base, patched))
    auxiliary, by_name = set(auxiliary), defaultdict(list)
    for (source, file), path in new.items():
        if source not in auxiliary:
            by_name[path.name].append((f"{source}/{file}", path))
    same = {key for key in old.keys() & new.keys() if same_file(old[key], new[key])}

    def patches(files: Mapping[tuple[str, str], Path]) -> Iterator[tuple[str, diffs.FileDiff]]:
        for source, file in sorted(files.keys() - same):
            if source in auxiliary or file.startswith("debian/patches/"):
                yield from ((source, diff) for diff in _read_patch(files[source, file]))

    found = []
    added, deleted = (
        [ours[key] for key in sorted(ours.keys() - theirs.keys()) if _is_code(ours[key].name)]
        for ours, theirs in ((new, old), (old, new))
    )
    moved = _origins(added, deleted)
    for source, file in sorted(new.keys() - same):
        path = new[source, file]
        if source in base and source not in auxiliary and _is_code(path.name):
            earlier = old.get((source, file)) or moved.get(path)
            before = _lines(earlier) if earlier else []
            others = tuple(one for one in by_name[path.name] if one[1] != path)
            found.append(ChangedFile(source, file, tuple(_hunks(before, _lines(path))), path, others))
    found += _added_by_patches([diff for _, diff in patches(old)], patches(new))
    return [file for file in found if file.code]


def _origins(added: list[Path], deleted: list[Path]) -> dict[Path, Path]:
    """Return for each added file the deleted one that has most of its lines, if that is over half."""
    holders: dict[str, list[Path]] = defaultdict(list)
    for path in deleted if added else ():
        for line in set(_lines(path)):
            holders[line].append(path)
    found = {}
    for path in added if deleted else ():
        lines = [line for line in set(_lines(path)) if len(holders[line]) <= _COMMON_LINE]
        shared = Counter(one for line in lines for one in holders[line])
        best = max(sorted(shared), key=shared.__getitem__, default=None)
        if best and 2 * shared[best] > len(lines):
            found[path] = best
    return found


def _files(trees: Mapping[str, Path]) -> dict[tuple[str, str], Path]:
    return {
        (source, file): Path(entry)
        for source, tree in trees.items()
        for file, entry in files_in(tree).items()
        if entry.is_file(follow_symlinks=False)
    }


def _is_code(name: str) -> bool:
    return name.lower().endswith(commands.CODE + _HEADERS) or bool(_OTHER_CODE.fullmatch(name.lower()))


def _lines(path: Path) -> list[str]:
    text = path.read_bytes().decode("utf-8-sig", "replace")
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]


def _hunks(old: list[str], new: list[str]) -> Iterator[Hunk]:
    for group in LineMatcher(old, new).get_grouped_opcodes():
        lines = []
        for tag, start, stop, first, end in group:
            lines += [f"{' ' if tag == 'equal' else '-'}{line}" for line in old[start:stop]]
            lines += [f"+{line}" for line in new[first:end] if tag != "equal"]
        yield Hunk(group[0][1], group[0][3], tuple(lines))


def _read_patch(path: Path) -> list[diffs.FileDiff]:
    try:
        return diffs.read("\n".join([*_lines(path), ""])) if path.stat().st_size < _LARGEST_PATCH else []
    except diffs.BadPatch:
        return []


def _added_by_patches(
    before: Iterable[diffs.FileDiff], after: Iterable[tuple[str, diffs.FileDiff]]
) -> Iterator[ChangedFile]:
    """Yield what the patches `after` the change add, but for the lines that those `before` it added too."""

    def name(diff: diffs.FileDiff) -> str:
        written = os.path.normpath(diffs.unquoted(diff.new or "")).lstrip("/")
        return written.partition("/")[2] or written

    known = Counter((name(d), text) for d in before for h in d.hunks for mark, text in h.lines if mark == "+")
    files: dict[tuple[str, str], list[Hunk]] = defaultdict(list)
    for source, diff in after:
        growth = 0
        for hunk in diff.hunks if _is_code(PurePosixPath(name(diff)).name) else ():
            lines = []
            for mark, text in hunk.lines:
                known[name(diff), text] -= mark == "+"
                is_old = mark == "+" and known[name(diff), text] >= 0
                lines.append((" " if is_old else mark) + text.removesuffix("\n"))
            if (new := Hunk(hunk.start, hunk.start + growth, tuple(lines))).added:
                files[source, name(diff)].append(new)
            growth += len(hunk.side("+")) - len(hunk.side("-"))
    return (ChangedFile(*key, tuple(hunks)) for key, hunks in files.items())


def _outside_comments(lines: list[str]) -> list[str]:
    """Blank the start of a hunk, if it looks as if it starts inside a C comment."""
    text = "\n".join(lines)
    is_inside = "*/" in text.partition("/*")[0] or re.match(r"\s*\*(\s|$)", text)
    return f"/*{text}".split("\n") if is_inside else lines


def _code(name: str, lines: list[str], changed: set[int]) -> Iterator[tuple[int, bool]]:
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in commands.FORTRAN + commands.FORTRAN_HEADERS:
        for statement in fortran.statements(lines, 72 if suffix in commands.FIXED_FORTRAN else None):
            yield from ((at + 1, True) for at in statement.parts if at + 1 in changed and statement.has_code)
    elif suffix in commands.CODE + _HEADERS:
        text = Text("\n".join(lines))
        conditions = {line: any(map(text.has_code, branch)) for line, branch in text.switched_by(changed)}
        yield from conditions.items()
        for line in changed - conditions.keys() - set(text.messages(_ASSERTS)):
            if text.has_code(line) or text.directives.get(line) == "define":
                yield line, text.has_code(line)
    else:
        yield from ((line, False) for line in changed if re.match(r"\s*(?!#|//|/?\*)\S", lines[line - 1]))
