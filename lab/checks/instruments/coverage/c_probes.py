"""Put probes into preprocessed C and C++.

With macros and conditions gone, brackets and keywords are enough to find the statements.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from .c_text import PUNCTUATION, TOKEN
from .located import Parts

Ids = frozenset[int]
"""The numbers of some changed lines."""

_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
_TOKEN = re.compile(rf"^[ \t]*\#.*|\n|{TOKEN}", re.VERBOSE | re.MULTILINE)
# These must stay next to their statement. Other pragmas count as blank lines.
_BOUND_PRAGMA = re.compile(r"\s*#\s*pragma\s+(omp|acc|GCC (unroll|ivdep|novector)|clang loop|(no)?unroll)")
_NESTED_LOOPS = re.compile(r"\b(collapse|ordered|tile|sizes) *\(")
_NONE: Ids = frozenset()
_COMPOUND = {"if", "for", "while", "switch", "do", "try"}
_ATTRIBUTES = {"__attribute__", "__attribute", "alignas", "_Alignas", "decltype", "__declspec"}
_NOT_RUN = {
    "static",
    "constexpr",
    "typedef",
    "using",
    "extern",
    "static_assert",
    "_Static_assert",
    "__label__",
}
_NOT_EVALUATED = {
    "sizeof",
    "decltype",
    "typeof",
    "__typeof__",
    "__typeof",
    "noexcept",
    "requires",
    "_Generic",
}
_ASSERTION = "__assert_fail"
"""An `assert` has run if it held."""
_JUMPS = {"return", "co_return", "throw", "goto", "break", "continue"}
# All that is left of a macro that was turned off, such as `assert`.
_NOTHING = {"void", "0", "static_cast", "<", ">", "__attribute__", "fallthrough", "__fallthrough__"}
_BEFORE_OPERAND = {*",+-*/%<=!^&|?:", "&&", "||"}
_OPERATORS = {"&&": " ({}, 1) && ", "and": " ({}, 1) && ", "||": " ({}, 0) || ", "or": " ({}, 0) || "}


class _Item:
    """A token, or a pair of brackets with the `items` between them."""

    __slots__ = ("end", "ids", "items", "start", "text")

    def __init__(self, text: str, start: int, end: int, ids: Ids) -> None:
        self.text, self.start, self.end, self.ids = text, start, end, ids
        self.items: list[_Item] = []

    def tokens(self) -> Iterator[_Item]:
        yield self
        for item in self.items:
            yield from item.tokens()


_END = _Item("", 0, 0, _NONE)


class _Site:
    """A place for a probe, and the changed lines of the code that is reached when it is."""

    def __init__(self, at: int, form: str, outer: _Site | None = None) -> None:
        self.at, self.form, self.outer = at, form, outer
        """`form` is the text to insert, with `{}` for the probe. It is empty where none can stand."""
        self.ids: set[int] = set()
        self.afterwards: _Site | None = None
        """Takes the lines that follow a call, which may not return."""
        self.has_called = False
        self.before_call: set[int] = set()
        self.later_calls: set[int] = set()
        """The lines with calls after the first, if there is no `afterwards`. They need their own sites."""
        self.is_branch = False
        """It may be skipped although `outer` is reached."""
        self.call_end: int | None = None
        """Set for the site of one call, whose text fills a second `{}`. A parenthesis is closed there."""

    def take(self, ids: Ids) -> None:
        (self.afterwards if self.afterwards and self.has_called else self).ids.update(ids)
        self.before_call.update(() if self.has_called else ids)

    def own(self, *, within_lines: bool) -> set[int]:
        """Return the lines that it needs a probe for. `within_lines`, a branch has one on any line."""
        ids, outer = self.ids - self.later_calls, None if within_lines and self.is_branch else self.outer
        while outer:
            ids, outer = ids - (outer.ids - outer.later_calls), outer.outer
        return ids


class Unit:
    """A preprocessed file. `watched` gives the changed lines that each line of a named file stands for."""

    def __init__(self, text: str, watched: Callable[[str], Mapping[int, Ids]]) -> None:
        self.lines: dict[str, set[int]] = {}
        """For each watched file, the lines that the preprocessor left code of."""
        self._text = text
        self._sites: list[_Site] = []
        self._braces: list[tuple[int, int, int, int]] = []
        """For a statement that is alone: its first site, the site after its last, its start and its end."""
        self._is_one_return = self._old_constexpr = False
        self._pieces = [(match, watched(_unescaped(match[2]))) for match in _MARKER.finditer(text)]

    @property
    def is_watched(self) -> bool:
        return any(lines for _, lines in self._pieces)

    def scan(self, *, old_constexpr: bool = False) -> None:
        """Find the sites. With `old_constexpr`, as in C++11, such a function may hold only a `return`."""
        self._old_constexpr = old_constexpr
        self._declarations(self._tree())

    def with_probes(self, *, cxx: bool, depth: int) -> tuple[str, Parts]:
        """Return the text with probes for statements, at `depth` 1 for their lines, and at 2 for branches."""
        edits: list[tuple[int, int, str]] = []  # The second number orders those at one place.
        covered = Parts()
        chosen = set()
        for number, site in enumerate(self._sites):
            is_allowed = site.form and (depth or not site.outer or ";" in site.form)
            if is_allowed and (ids := site.own(within_lines=depth > 1)):
                probe = " | ".join(f"__lab_hit({covered.next(id)})" for id in sorted(ids))
                probe = f"(__builtin_is_constant_evaluated() ? 0 : {probe})" if cxx else f"({probe})"
                call = self._text[site.at : site.call_end] if site.call_end else ""
                edits.append(
                    (site.at, 3 * number + 2, site.form.format(probe if call else f"(void){probe}", call))
                )
                edits += [(site.call_end, 3 * number + 2, ")")] if site.call_end else []
                chosen.add(number)
        for number, following, start, end in self._braces:
            if number in chosen or number + 1 in chosen:
                edits += [(start, 3 * number + 1, " { "), (end, 3 * following, " } ")]
        pieces, done = [], 0
        for at, _, text in sorted(edits):
            pieces += [self._text[done:at], text]
            done = at
        return "".join([*pieces, self._text[done:]]), covered

    def _tree(self) -> list[_Item]:
        stack = [_Item("", 0, 0, _NONE)]
        ends = [match.start() for match, _ in self._pieces[1:]] + [len(self._text)]
        last = 0
        for (marker, watched), end in zip(self._pieces, ends):  # noqa: B905
            if not watched and marker[2].startswith("/usr/"):
                continue
            line, left = (
                int(marker[1]),
                self.lines.setdefault(_unescaped(marker[2]), set()) if watched else set(),
            )
            for match in _TOKEN.finditer(self._text, marker.end(), end):
                text = match[0]
                if text == "\n":
                    line += 1
                elif text in ")]}":
                    last = match.end()
                    (stack.pop() if len(stack) > 1 else stack[0]).end = last
                elif text.lstrip()[0] == "#":
                    if _BOUND_PRAGMA.match(text):  # A probe before it goes on an earlier line.
                        stack[-1].items.append(_Item(text.lstrip(), last, match.end() + 1, _NONE))
                else:
                    last = match.end()
                    item = _Item(text, match.start(), last, _NONE)
                    stack[-1].items.append(item)
                    if text in "([{":
                        stack.append(item)
                    elif watched and text not in PUNCTUATION:
                        item.ids = watched.get(line, _NONE)
                        if text not in _NOTHING:
                            left.add(line)
                    line += text.count("\n")
        return stack[0].items

    def _site(self, at: int, form: str, outer: _Site | None = None) -> _Site:
        self._sites.append(site := _Site(at, form, outer))
        return site

    def _declarations(self, items: Sequence[_Item]) -> None:
        """Scan a file, a namespace or a class."""
        head: list[_Item] = []
        for at, item in enumerate(items):
            if item.text == ";":
                self._expression(head, self._site(0, ""))  # It may hold lambdas.
            elif item.text != "{":
                head.append(item)
                continue
            elif (words := [one.text for one in head]) and (
                "namespace" in words or words[-2:-1] == ["extern"] or _is_class(head)
            ):
                self._declarations(item.items)
            elif "concept" in words:
                pass
            elif _is_block(item) or ("(" in words and _starts_declaration(_get(items, at + 1).text)):
                self._function(head, item)
            else:
                head.append(item)
                continue
            head = []

    def _function(self, head: Sequence[_Item], body: _Item) -> None:
        """Scan a function, whose name, parameters and initializers have run when its body starts."""
        words = ["", *(item.text for item in head)]
        calls = (at for at, word in enumerate(words) if word == "(" and words[at - 1] not in _ATTRIBUTES)
        name = max(0, next(calls, len(words) + 1) - 2)
        colon = words.index(":", name + 1) if ":" in words[name + 1 :] else len(head)
        self._is_one_return = self._old_constexpr and "constexpr" in words
        first = body.items[0] if body.items else None
        if not self._is_one_return:
            entry = self._site(first.start if first else body.end - 1, " {}; ")
        else:
            entry = self._site(0, "")
        entry.afterwards = entry
        for item in head[name:colon]:
            entry.ids.update(*(token.ids for token in item.tokens()))
        self._expression(head[colon:], entry)
        self._block(body)
        self._is_one_return = False

    def _block(self, block: _Item, loops: _Site | None = None) -> None:
        at = 0
        while at < len(block.items):
            at = self._statement(block.items, at, loops=loops if at == 0 else None)

    def _statement(
        self, items: Sequence[_Item], at: int, *, alone: bool = False, loops: _Site | None = None
    ) -> int:
        """Scan the statement at `at`, and return the index after it.

        One that is `alone` under an `if` or a loop gets braces with its probe. `loops` has the heads of
        collapsed loops around it, between which no probe may stand.
        """
        opening = _get(items, at).start
        at = _after_labels(items, at)
        if at >= len(items):
            return at
        start, collapses = items[at].start, False
        while _get(items, at).text.startswith("#"):
            collapses |= bool(_NESTED_LOOPS.search(items[at].text))
            if re.search(r"\bsection\b", items[at].text):
                start = opening = _get(items, at + 1).start
                alone = True
            at += 1
        word = _get(items, at).text
        if not word:
            return at
        if word == "{":
            self._block(items[at], loops)
            return at + 1
        if loops and word == "for":
            loops.ids.update(*(token.ids for item in items[at : at + 2] for token in item.tokens()))
            return self._statement(items, at + 2, alone=True, loops=loops)
        number, site = len(self._sites), self._site(start, " {}; ")
        site.ids |= loops.ids if loops else set()
        if word in _COMPOUND:
            is_bound = at > 0 and items[at - 1].text.startswith("#")
            at = self._compound(items, at, site, is_bound=is_bound, collapses=collapses)
        else:
            at = self._simple(items, at, site)
        if alone:
            self._braces.append((number, len(self._sites), opening, items[min(at, len(items)) - 1].end))
        return at

    def _compound(
        self, items: Sequence[_Item], at: int, site: _Site, *, is_bound: bool, collapses: bool
    ) -> int:
        word = items[at].text
        if word == "do":
            at = self._statement(items, at + 1, alone=True)
            if (condition := _get(items, at + 1)).items and [one.text for one in condition.items] != ["0"]:
                self._expression(condition.items, self._site(condition.start + 1, "{}, "))
            return at + 3
        if word == "try":
            at = self._statement(items, at + 1)
            while _get(items, at).text == "catch":
                self._function(items[at : at + 2], _get(items, at + 2))
                at += 3
            return at
        site.take(items[at].ids)
        while _get(items, at).text not in ("(", "{", ""):
            at += 1
        if _get(items, at).text == "(":
            inside = items[at].items
            ends = [index for index, item in enumerate(inside) if item.text == ";"]
            split = ends[1] if word == "for" and len(ends) == 2 else len(inside)
            self._expression(inside[:split], site)
            if step := inside[split + 1 :]:
                self._expression(step, self._site(step[0].start, "" if is_bound else "{}, ", site))
            at += 1
        at = self._statement(items, at, alone=True, loops=_Site(0, "") if collapses else None)
        if word == "if" and _get(items, at).text == "else":
            at = self._statement(items, at + 1, alone=True)
        return at

    def _simple(self, items: Sequence[_Item], at: int, site: _Site) -> int:
        end = at
        while _get(items, end).text not in (";", ""):
            end += 1
        parts = items[at:end]
        words = [item.text for item in parts]
        if "{" in words and _is_class(parts[: words.index("{")]):
            self._declarations(parts[words.index("{")].items)
            return end + 1
        if _NOT_RUN.intersection(words[:2]) or words[:1] == [_ASSERTION] or _does_nothing(parts):
            site = self._site(0, "")
        elif self._is_one_return:
            site.at, site.form = parts[0].end, " {}, " if words[0] == "return" and words[1:2] != ["{"] else ""
        elif words[0] not in _JUMPS and end < len(items):
            site.afterwards = self._site(items[end].end, " {}; ", site)
        self._expression(parts, site)
        return end + 1

    def _expression(self, items: Sequence[_Item], site: _Site) -> None:
        """Give each token to `site`, or to a site of its own if `&&`, `||` or `?:` may skip it."""
        current = arm = site
        else_arms: list[_Site] = []
        angles = 0
        is_assertion = any(item.text == _ASSERTION for item in items)

        def branch(at: int, form: str) -> _Site:
            new = self._site(at, form if site.form else "", arm)
            new.is_branch = not is_assertion
            return new

        for at, item in enumerate(items):
            text, before, after = item.text, items[at - 1].text if at else "", _get(items, at + 1).text
            if text in _OPERATORS and not _is_reference(before, after, _get(items, at + 2).text):
                current = branch(item.end, _OPERATORS[text])
            elif text == "?":
                # `a ?: b` has the value of `a`, which a probe would lose.
                else_arms.append(branch(item.start, " || ({}, 0) " if after != ":" else ""))
                current = arm = branch(item.end, " {}, " if after != ":" else "")
            elif text == ":" and else_arms:
                current = arm = else_arms.pop()
            elif text in "<>":
                angles = max(0, angles + (1 if text == "<" else -1)) if current is not site else 0
            elif text in ",;" and not angles:
                current = arm = arm if else_arms else site
            elif text == "{" and _is_block(item):
                self._block(item)
            elif after == "(" and current.has_called and not current.afterwards and _is_callee(text):
                self._later_call(items, at, current)
            elif item.items:
                is_skipped = text == "(" and (before in _NOT_EVALUATED or before == "__builtin_choose_expr")
                self._expression(item.items, self._site(0, "") if is_skipped else current)
            if text == "(" and before.isidentifier():
                current.has_called = True
            # What ends a line, as in `x = a ?`, must not make the line depend on the next one's site.
            if text not in "?:" and text not in _OPERATORS:
                current.take(item.ids)

    def _later_call(self, items: Sequence[_Item], at: int, site: _Site) -> None:
        """Probe the call at `at` by itself, since an earlier call of `site` may not return."""
        if not (ids := items[at].ids - site.before_call):
            return
        site.later_calls |= ids
        start = at
        while start > 1 and items[start - 1].text == "::" and items[start - 2].text.isidentifier():
            start -= 2
        if site.form and (not start or items[start - 1].text in _BEFORE_OPERAND):
            # GCC would move the probe of `(probe, call)` ahead of the other operands. A probe gives 0.
            call = self._site(items[start].start, " ({} ? {} : ", site)
            call.ids, call.call_end = set(ids), items[at + 1].end


def _unescaped(name: str) -> str:
    """Return the file name in a line marker. Clang writes bytes outside ASCII in octal."""
    if "\\" not in name:
        return name
    return os.fsdecode(os.fsencode(name).decode("unicode_escape").encode("latin-1"))


def _get(items: Sequence[_Item], at: int) -> _Item:
    return items[at] if at < len(items) else _END


def _after_labels(items: Sequence[_Item], at: int) -> int:
    while True:
        word = _get(items, at).text
        if word == "case":
            while _get(items, at).text not in (":", ""):
                at += 1
            at += 1
        elif word.isidentifier() and _get(items, at + 1).text == ":":
            at += 2
        elif word == "[" and _get(items, at + 1).text in ("{", *_COMPOUND):  # Such as [[likely]].
            at += 1
        else:
            return at


def _is_block(braces: _Item) -> bool:
    """Return whether `braces` hold statements, and not the values of an initializer."""
    if any(item.text == ";" or item.text in _COMPOUND for item in braces.items):
        return True
    first = next((item for item in braces.items if not item.text.startswith("#")), _END)
    return first.text == "{" and _is_block(first)


def _starts_declaration(word: str) -> bool:
    """Return whether `word`, after braces with no statement, shows that they were a function's body."""
    return word.isidentifier() or word in ("", "~", "[", "::") or word.startswith("#")


def _is_callee(word: str) -> bool:
    return word.isidentifier() and word not in _NOT_EVALUATED and word not in _ATTRIBUTES


def _is_class(head: Sequence[_Item]) -> bool:
    """Return whether the braces that follow `head` hold the members of a class."""
    words = [item.text for item in head]
    keys = [at for at, word in enumerate(words) if word in ("class", "struct", "union", "enum")]
    angles = 0
    for at in range(keys[-1] + 1 if keys else len(words), len(words)):
        angles += {"<": 1, ">": -1}.get(words[at], 0)
        if words[at] == ":" and not angles:
            return True
        if angles < 0 or (not angles and words[at] in ("(", "=", ",") and words[at - 1] not in _ATTRIBUTES):
            return False
    return bool(keys)


def _is_reference(before: str, after: str, then: str) -> bool:
    """Return whether a `&&` between these tokens is part of a type."""
    return before == "auto" or after in ("", ",", ">", ".") or (after.isidentifier() and then == "=")


def _does_nothing(statement: Sequence[_Item]) -> bool:
    """Return whether `statement` is empty, or declares variables without giving them values."""
    words = [token.text for item in statement for token in item.tokens() if token.text not in "[,"]
    if _NOTHING.issuperset(word for word in words if word != "("):
        return True
    is_plain = all(word.isidentifier() or word.isdigit() or word == "*" for word in words)
    return is_plain and len(words) > 1 and words[0] not in (*_JUMPS, "delete", "new", "co_await", "co_yield")
