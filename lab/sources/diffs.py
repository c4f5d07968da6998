"""Read a patch into the changes that it makes to each file: git's, unified, context and normal diffs."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_UNIFIED = re.compile(r"@@ +-(\d+)(?:,(\d+))? +\+\d+(?:,(\d+))? +@@")
_CONTEXT = re.compile(r"(?:\*\*\*|---) (\d+)(?:,(\d+))? (?:\*\*\*\*|----)")
_NORMAL = re.compile(r"(\d+)(?:,\d+)?([acd])\d+(?:,\d+)?$")
_STARS = "*" * 15
_GIT_HEADER = re.compile(
    r"(old mode|new mode|deleted file mode|new file mode|(?:rename|copy) (?:from|to)|index"
    r"|(?:dis)?similarity index) (.*)"
)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_SUBMODULE = (
    "it moves a submodule, and does not hold the submodule's changes",
    "Make it with `git diff --submodule=diff`, or name the other commit under `change.sources`.",
)
_BINARY = ("it says that a file differs, but not how", "Make it with `git diff --binary` or `diff -aruN`.")
# What diff programs print in place of a change that they don't show.
_NOT_SHOWN = {
    r"(Binary files|Files|Symbolic links) .* and .* differ|Binary file .* has changed|Cannot display: .*": (
        _BINARY
    ),
    r"File .* is an? .* while file .* is an? .*": _BINARY,
    r"Only in (\S+|.*/.*): .+": (
        "it names a file that only one side has, and does not hold the file",
        "Make it with `diff -ruN`, or delete this line if the file does not matter.",
    ),
    r"diff --(cc|combined) .*": ("it shows a merge", "Make it with `git diff` against one parent."),
    r"@@ +-\d.* @@.*|\*{15}|\d+(,\d+)?[acd](\d+(,\d+)?)?": (
        "this hunk belongs to no file",
        "The patch is damaged, or names no file; make it again with `git diff` or `diff -u`.",
    ),
}


class BadPatch(Exception):
    """A patch that can't be applied whole. `line` is the patch's own, counting from 1."""

    def __init__(self, line: int, problem: str, hint: str = "The patch is damaged; make it again.") -> None:
        self.line, self.problem, self.hint = line, problem, hint


@dataclass(frozen=True)
class Hunk:
    """One run of changed lines with its context."""

    line: int
    header: str
    start: int
    """How many lines of the old file come before it."""
    lines: list[tuple[str, str]]
    """Each line's mark, which is a space, `-` or `+`, and its text with its line ending."""

    def side(self, mark: str) -> list[str]:
        """Return the lines before the change for `-`, and after it for `+`."""
        return [text for own, text in self.lines if own in (" ", mark)]


@dataclass
class FileDiff:
    """What a patch does to one file. The names are as written, with any leading folders."""

    line: int
    old: str | None = None
    new: str | None = None
    creates: bool = False
    deletes: bool = False
    hunks: list[Hunk] = field(default_factory=list)
    git: dict[str, str] | None = None
    """The extended headers of a git diff, such as `new mode`."""
    git_names: tuple[str, str] | None = None
    binary: str | None = None
    """The text of a `GIT binary patch`."""
    commit: int = 0
    """Counts the mails of a series."""

    @property
    def names(self) -> list[str]:
        return [name for name in (self.old, self.new) if name]

    @property
    def starts_empty(self) -> bool:
        """Whether the file need not exist: it is new, or the hunks only add lines at its start."""
        return self.creates or (bool(self.hunks) and not any(h.start or h.side("-") for h in self.hunks))


def read(text: str) -> list[FileDiff]:
    """Return the file diffs in `text`. Raises BadPatch if it speaks of a change that it does not hold."""
    if not (diffs := list(_Reader(text).files())):
        raise BadPatch(1, "this holds no patch", "Make one with `git diff` or `diff -u`.")
    return diffs


def unquoted(name: str) -> str:
    """Undo the C-style quotes that git and diff put round an unusual name."""
    if not re.fullmatch(_QUOTED, name):
        return name
    escaped = name[1:-1].encode(errors="surrogateescape")
    return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="surrogateescape")


def _name_and_absence(header: str) -> tuple[str | None, bool]:
    """Split a `---` line. `diff -N` dates an absent file to the start of 1970, in the local zone."""
    parts = re.fullmatch(
        rf"({_QUOTED}|[^\t]*?)(\t.*| +(?:\d{{4}}-\d\d-|\w{{3}} \w{{3}} +\d+ \d).*| *)", header[4:]
    )
    assert parts
    name = unquoted(parts[1].strip(" "))
    absent = re.search(r"1970-01-01|1969-12-31|(Jan +1|Dec 31) \S+ 19(70|69)|\(nonexistent\)", parts[2])
    return (None, True) if name == "/dev/null" else (name, bool(absent))


def _git_names(text: str, headers: dict[str, str]) -> tuple[str, str]:
    """Split the names of a `diff --git` line, which may hold spaces."""
    splits = [(unquoted(text[: m.start()]), unquoted(text[m.end() :])) for m in re.finditer(" ", text)]
    moved = [unquoted(value) for key, value in headers.items() if key.endswith((" from", " to"))]
    for old, new in splits:
        if len(moved) == 2 and old.endswith(moved[0]) and new.endswith(moved[1]):
            return old, new
        if not moved and (old == new or old.partition("/")[2] == new.partition("/")[2] != ""):
            return old, new
    return splits[0] if splits else (text, text)


class _Reader:
    def __init__(self, text: str) -> None:
        self._lines = text.removesuffix("\n").split("\n")
        self._at = 0
        self._indent = ""
        self._crlf = False
        """Whether the patch itself was saved with CRLF, whatever the files that it changes have."""

    def _raw(self, ahead: int = 0) -> str:
        line = self._lines[self._at + ahead] if self._at + ahead < len(self._lines) else ""
        line = line.removeprefix(self._indent)
        return line.removesuffix("\r") if self._crlf else line

    def _peek(self, ahead: int = 0) -> str:
        return self._raw(ahead).rstrip("\r")

    def _take(self) -> str:
        self._at += 1
        return self._raw(-1)

    def files(self) -> Iterator[FileDiff]:
        commit, in_message, index = 0, False, None
        while self._at < len(self._lines):
            written = self._lines[self._at]
            # A patch that was pasted into a page or a mail is often indented as a whole.
            self._indent = written[: len(written) - len(written.lstrip(" \t"))]
            self._crlf = written.endswith("\r")
            line, diff = self._peek(), None
            if re.fullmatch(r"From [0-9a-f]{40,64} Mon Sep 17 .*|commit [0-9a-f]{40,64}\b.*", written):
                commit, in_message = commit + 1, True
            elif not self._indent and (line == "---" or line.startswith(("diff -", "Index: "))):
                in_message = False
            if in_message and (self._indent or not self._starts_file()):
                pass
            elif line.startswith("diff --git ") and " " in line.removeprefix("diff --git ").strip():
                diff = self._git()
            elif self._starts_file():
                diff = self._named(FileDiff(self._at + 1))
            elif line.startswith(("+++ ", "--- ")) and _UNIFIED.match(self._peek(1)):
                # One name is enough. Editing by hand often damages the other's line, or swaps the two.
                both = line.startswith("--- ") and self._peek(-1).startswith("+++ ")
                names = [_name_and_absence(self._peek(n))[0] or "" for n in (-both, 0)]
                self._at += 1
                diff = FileDiff(self._at, names[0], names[1], hunks=list(self._hunks()))
                if not all(names):
                    raise BadPatch(diff.line, "it names no file")
            elif index and (_NORMAL.match(line) or _UNIFIED.match(line)):
                diff = FileDiff(self._at + 1, index, index, hunks=list(self._hunks()))
            elif line.startswith("Index: "):
                index = line.removeprefix("Index: ").strip()
            elif not self._indent:
                self._refuse_unshown_change(line)
            if diff:
                diff.commit, index, in_message = commit, None, False
                yield diff
            else:
                self._at += 1

    def _refuse_unshown_change(self, line: str) -> None:
        # With --submodule=diff, the submodule's own diffs follow this line.
        if moved := re.fullmatch(r"Submodule (.*) [0-9a-f]{7,}\.{2,3}[0-9a-f]{7,}.*", line):
            if not (self._peek(1).startswith("diff --git ") and f"{moved[1]}/" in self._peek(1)):
                raise BadPatch(self._at + 1, *_SUBMODULE)
        elif line.startswith("+++ ") and self._peek(-1).startswith("--- ") and not self._peek(1):
            raise BadPatch(self._at + 1, "it ends before this file's changes")
        for pattern, problem in _NOT_SHOWN.items():
            if re.fullmatch(pattern, line) and (line != _STARS or _CONTEXT.match(self._peek(1))):
                raise BadPatch(self._at + 1, *problem)

    def _starts_file(self) -> bool:
        marks = (self._peek()[:4], self._peek(1)[:4])
        return (marks == ("--- ", "+++ ") and bool(_UNIFIED.match(self._peek(2)))) or (
            marks == ("*** ", "--- ") and self._peek(2).startswith(_STARS)
        )

    def _named(self, diff: FileDiff) -> FileDiff:
        self._crlf = self._lines[self._at + 1].endswith("\r")
        (diff.old, diff.creates), (diff.new, diff.deletes) = (
            _name_and_absence(self._peek(n)) for n in (0, 1)
        )
        if not diff.names:
            raise BadPatch(diff.line, "it names no file")
        self._at += 2
        diff.hunks = list(self._hunks())
        # Some releases date every file to 1970.
        diff.creates &= not any(hunk.side("-") for hunk in diff.hunks)
        diff.deletes &= not any(hunk.side("+") for hunk in diff.hunks)
        return diff

    def _git(self) -> FileDiff:
        diff, names = FileDiff(self._at + 1), self._peek().removeprefix("diff --git ")
        diff.git = headers = {}
        self._at += 1
        while header := _GIT_HEADER.fullmatch(self._peek()):
            headers[header[1]] = header[2]
            self._at += 1
        if any(
            value.split(" ")[-1] == "160000"
            for key, value in headers.items()
            if "mode" in key or key == "index"
        ):
            raise BadPatch(diff.line, *_SUBMODULE)
        diff.old, diff.new = diff.git_names = _git_names(names, headers)
        if self._starts_file():
            self._named(diff)
        elif self._peek() == "GIT binary patch":
            diff.binary = self._binary()
        elif self._peek().startswith("Binary files ") and "deleted file mode" not in headers:
            raise BadPatch(self._at + 1, *_BINARY)
        elif self._peek().startswith("Binary files "):
            self._at += 1
        elif not (headers.keys() - {"index"}) or _has_contents(headers):
            raise BadPatch(diff.line, "it ends before this file's changes")
        diff.creates |= "new file mode" in headers
        diff.deletes |= "deleted file mode" in headers
        return diff

    def _binary(self) -> str:
        lines = [self._take()]
        while re.fullmatch(r"(literal|delta) \d+", self._peek()):
            while self._peek():
                lines.append(self._take())
            lines.append(self._take())
        return "\n".join(lines) + "\n"

    def _hunks(self) -> Iterator[Hunk]:
        while True:
            number, line = self._at + 1, self._peek()
            if header := _UNIFIED.match(line):
                yield Hunk(number, header[0], *self._unified(header))
            elif line.startswith(_STARS) and (header := _CONTEXT.match(self._peek(1))):
                yield Hunk(number, header[0], *self._context(header))
            elif header := _NORMAL.match(line):
                self._at += 1
                old = self._marked("<", "-")
                self._at += self._peek() == "---"
                yield Hunk(number, line, int(header[1]) - (header[2] != "a"), old + self._marked(">", "+"))
            else:
                return

    def _text(self, skip: int) -> str:
        """Take a hunk's line, and the note after it that it has no line ending."""
        text = self._take()[skip:]
        if self._peek().startswith("\\ "):
            self._at += 1
            return text
        return text + "\n"

    def _unified(self, header: re.Match[str]) -> tuple[int, list[tuple[str, str]]]:
        number, lines = self._at + 1, []
        old, new = int(header[2] or 1), int(header[3] or 1)
        start = max(int(header[1]) - bool(old), 0)
        self._at += 1
        while old > 0 or new > 0:
            # Editors and mailers take the space from a blank line of context, and blank lines from the end.
            bare = not self._peek() or self._peek().startswith("\t")
            mark = " " if bare else self._peek()[0]
            old, new = old - (mark != "+"), new - (mark != "-")
            if mark not in " -+" or min(old, new) < 0 or self._at > len(self._lines) + 2:
                raise BadPatch(number, f"the hunk {header[0]} has other lines than it counts")
            lines.append((mark, self._text(not bare)))
        ahead = 0
        while self._peek(ahead).startswith(" "):
            ahead += 1
        if re.match(r"[-+]", after := self._peek(ahead)) and not re.fullmatch(r"-- ?|---+( .*)?", after):
            raise BadPatch(self._at + ahead + 1, f"the hunk {header[0]} has more lines than it counts")
        return start, lines

    def _marked(self, marks: str, meaning: str | None = None) -> list[tuple[str, str]]:
        lines = []
        while (line := self._peek()) and line[0] in marks and line[1:2] in ("", " ", "\t"):
            lines.append((meaning or line[0], self._text(2)))
        return lines

    def _context(self, header: re.Match[str]) -> tuple[int, list[tuple[str, str]]]:
        number = self._at + 1
        self._at += 2
        old = self._marked(" -!")
        if not (second := _CONTEXT.match(self._peek())):
            raise BadPatch(self._at + 1, f"the hunk {header[0]} has no second half")
        self._at += 1
        new = self._marked(" +!")
        # A half that has only context is left out.
        old, new = (own or [one for one in other if one[0] == " "] for own, other in ((old, new), (new, old)))
        for half, span in ((old, header), (new, second)):
            if span[2] and len(half) != int(span[2]) - int(span[1]) + 1:
                raise BadPatch(number, f"the hunk {header[0]} has other lines than it counts")
        start, lines = max(int(header[1]) - bool(old), 0), []
        while old or new:
            if old and old[0][0] != " ":
                lines.append(("-", old.pop(0)[1]))
            elif new and new[0][0] != " ":
                lines.append(("+", new.pop(0)[1]))
            elif old and new:
                lines.append(old.pop(0))
                new.pop(0)
            else:
                raise BadPatch(number, f"the halves of the hunk {header[0]} differ in their context")
        return start, lines


def _has_contents(headers: dict[str, str]) -> bool:
    """Whether a git diff's `index` line promises hunks. e69de29 and 473a0f4 name the empty file."""
    blobs = headers.get("index", "").partition(" ")[0].split("..")
    return "deleted file mode" not in headers and any(
        blob.strip("0") and not blob.startswith(("e69de29", "473a0f4")) for blob in blobs
    )
