"""Read C and C++ as it is written, before the preprocessor."""

from __future__ import annotations

import re
from collections.abc import Iterator

TOKEN = r"""
    (?:u8|[uUL])?R"(?P<delimiter>[^(\s]*)\([\s\S]*?\)(?P=delimiter)"
    |\.?\d(?:[eEpP][+-]|'\w|[\w.])*|[\w$]+|"(?:[^"\\\n]|\\[\s\S])*"|'(?:[^'\\\n]|\\.)*'|&&|\|\||::|\S"""
PUNCTUATION = frozenset("(){}[];,")
_COMMENT = r"/\*[\s\S]*?(?:\*/|\Z)|//(?:\\\r?\n|.)*"
_WRITTEN = re.compile(rf"(?P<blank>\\\r?\n|{_COMMENT})|\n|{TOKEN}", re.VERBOSE)
# Labels, and the starts and ends of constructs.
_NO_CODE = re.compile(
    r"(else |do |try |while 0 |(case [^:]*|\D\w* ): )*|(namespace|extern \"C\") (\w+ |:: )*"
)


class Text:
    """A source file's lines, which count from 1."""

    def __init__(self, text: str) -> None:
        self.words: dict[int, list[str]] = {}
        """The tokens of each line that is no directive."""
        self.directives: dict[int, str] = {}
        """The name of the directive that each line is, or goes on with."""
        self.opened: dict[int, list[int]] = {}
        """For each line, the earlier ones where a preprocessor may put its tokens.

        Those have a parenthesis that is still open, or are joined to it by a backslash or a comment.
        """
        self._starts: set[int] = set()
        line, at_start, directive, opened = 1, True, None, list[int]()
        joined_to = 1
        for match in _WRITTEN.finditer(text):
            word = match[0]
            if word == "\n":
                at_start, directive, joined_to = True, None, line + 1
            elif match["blank"]:
                pass
            elif at_start and word == "#":
                at_start, directive, opened = False, "", []
                self._starts.add(line)
            elif directive is not None:
                directive = directive or word
                self.directives.setdefault(line, directive)
            else:
                at_start = False
                self.opened.setdefault(line, [*opened, joined_to])
                self.words.setdefault(line, []).append(word)
                opened = [*opened, line] if word == "(" else opened[:-1] if word == ")" else opened
            line += word.count("\n")

    def has_code(self, line: int) -> bool:
        words = (f"{word} " for word in self.words.get(line, ()) if word not in PUNCTUATION)
        return not _NO_CODE.fullmatch("".join(words))

    def messages(self, macro: re.Pattern[str]) -> Iterator[int]:
        """Yield the lines that hold only what a failure prints, as in `<< why` after `EXPECT_EQ(a, b)`."""
        depth, outer = 0, list[str]()  # The statement's first words, outside its parentheses.
        for line, words in self.words.items():
            is_streamed = len(outer) > 2 and [*outer, *words][1:4] == ["(", ")", "<"]
            if is_streamed and macro.fullmatch(outer[0]) and ";" not in words[:-1]:
                yield line
            for word in words:
                depth -= word == ")"
                if not depth:
                    outer = [] if word in (";", "{", "}") else [*outer, word][:4]
                depth += word == "("

    def switched_by(self, changed: set[int]) -> Iterator[tuple[int, range]]:
        """Yield each `changed` line of an `#if` whose branch is as it was, with the lines of that branch."""
        conditions: list[list[int]] = []
        for line, name in self.directives.items():
            if line not in self._starts:
                if conditions and conditions[-1][-1] == line - 1:
                    conditions[-1].append(line)
                continue
            if conditions and name.startswith(("el", "endif")):
                condition = conditions.pop()
                branch = range(condition[-1] + 1, line)
                if self.directives[condition[0]] != "else" and not any(
                    one in changed and self.has_code(one) for one in branch
                ):
                    yield from ((one, branch) for one in condition if one in changed)
            if name.startswith(("if", "el")):
                conditions.append([line])
