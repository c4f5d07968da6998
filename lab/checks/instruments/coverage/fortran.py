"""Put probes into Fortran, in fixed or free form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .located import Ids, Parts

# As a pure procedure it may be called from anywhere, and its block needs no declaration elsewhere.
_PROBE = (
    "block",
    "interface",
    "pure subroutine lab_coverage_hit(line) bind(c)",
    "integer(4), value :: line",
    "end subroutine",
    "end interface",
)
_CODE = re.compile(r"""(?:[^!'"]|'[^']*(?:'|$)|"[^"]*(?:"|$))*""")
_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_DIRECTIVE = re.compile(r"(?i)(?:[c*]|\s*!)(?:\$omp|\$acc|gcc\$|dir\$)")
# These match a statement with no blanks, and with `@` for each outermost pair of parentheses.
_ASSIGNMENT = re.compile(r"(?:if@)?[a-z][\w$%@\[\]]*=")
_ACTION = re.compile(
    r"call|if@|do(?!uble)|select|where@|forall@|print|write@|read|open@|close@|(?:de)?allocate@|return|stop"
    r"|errorstop|goto|cycle|exit|nullify@|associate@|inquire@|rewind|backspace|flush|endfile|sync"
)
_NO_CODE = re.compile(
    r"end(?!file)|else(?!if@)|case|contains$|continue$|block$|(?:type|class)is@|classdefault|$"
)


class Statement:
    """One statement, with the code that each of its lines holds."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.parts: dict[int, str] = {}
        """By the line's index."""

    @property
    def text(self) -> str:
        return "".join(self.parts.values())

    @property
    def shape(self) -> str:
        text, count = re.sub(r"\s", "", _STRING.sub("''", self.text)).lower(), 1
        while count:
            text, count = re.subn(r"\([^()]*\)", "@", text)
        return re.sub(r"^\w+:(?!:)", "", text)

    @property
    def has_code(self) -> bool:
        return bool(_ASSIGNMENT.match(self.shape)) or not _NO_CODE.match(self.shape)


def statements(lines: Sequence[str], width: int | None) -> Iterator[Statement]:
    """Yield the statements of `lines`. `width` is a line's length in fixed form, and else None."""
    current, goes_on, quote = None, False, ""
    for index, line in enumerate(lines):
        if width:
            line = re.sub(r"^([ \d]{0,5})\t([1-9]?)", lambda m: f"{m[1]:5}{m[2]:1}", line)[:width]
            if line[:1] in "cCdD*!#" or not line.strip() or (line.lstrip()[0] == "!" and line[5:6] != "!"):
                continue
            label, goes_on, code = line[:5].strip(), line[5:6] not in " 0", line[6:]
        elif line.lstrip()[:1] in "!#":
            continue
        elif goes_on:
            label, code = "", re.sub(r"^\s*&", "", line)
        else:
            code = re.sub(r"^\s*\d+\s", "", line)
            label = line[: len(line) - len(code)].strip()
        if not (current and goes_on):
            yield from filter(None, [current])
            current, quote = Statement(label), ""
        code = _CODE.findall(quote + code)[0]
        code, quote = code[len(quote) :], "".join(re.findall("['\"]", _STRING.sub("", code))[:1])
        goes_on = not width and code.rstrip().endswith("&")
        current.parts[index] = code.rstrip()[:-1] if goes_on else code
    yield from filter(None, [current])


def with_probes(
    lines: Sequence[str], ids: Sequence[Ids], width: int | None, *, everywhere: bool
) -> tuple[str, Parts]:
    """Return the text with probes, and the changed lines that they cover. `ids` has those of each line.

    Unless `everywhere`, what may be a statement function, or a loop in a collapsed nest, is left out.
    """
    result, covered = [f"{line}\n" for line in lines], Parts()
    every = list(statements(lines, width))
    loop_ends = {match[1] for one in every if (match := re.match(r"do0*(\d+)", one.shape))}
    added_ifs: list[int] = []
    masked = 0

    def written(*texts: str) -> str:
        pieces = ([text[at : at + 60] for at in range(0, len(text), 60)] for text in texts)
        return "".join("      " + ("\n     &" if width else "&\n&").join(one) + "\n" for one in pieces)

    def probe(indexes: Sequence[int]) -> list[str]:
        own = sorted(set().union(*(ids[index] for index in indexes)))
        return (
            [*_PROBE, *(f"call lab_coverage_hit({covered.next(id)}_4)" for id in own), "end block"]
            if own
            else []
        )

    def rewrite(statement: Statement, *texts: str) -> None:
        for index in statement.parts:
            result[index] = ""
        result[min(statement.parts)] = written(*texts)

    for statement in every:
        shape, first = statement.shape, min(statement.parts)
        is_assignment = bool(_ASSIGNMENT.match(shape))
        certain, action = _certain_lines(statement)
        ends_loop = statement.label.lstrip("0") in loop_ends
        if re.fullmatch(r"end(where|forall)\w*", shape):
            masked -= 1
        elif re.fullmatch(r"endif\w*", shape) and added_ifs:
            result[first] = written(*["end if"] * added_ifs.pop()) + result[first]
        elif re.fullmatch(r"elseif@then\w*", shape) and added_ifs:
            if everywhere and (calls := probe(certain)):
                condition = statement.text[statement.text.index("(") : statement.text.rindex(")") + 1]
                rewrite(statement, "else", *calls, f"if {condition} then")
                added_ifs[-1] += 1
        elif (is_assignment or _ACTION.match(shape)) and not masked:
            added_ifs += [0] * (shape == "if@then")
            if not everywhere and re.match(r"do|(?!if@)\w+@=", shape):
                continue
            calls = probe(certain)
            # An action on its condition's own line is a part of that line.
            if action and not statement.label and (inner := probe(action[1] or certain[-1:])):
                cut = action[0]
                rewrite(statement, f"{statement.text[:cut]} then", *inner, statement.text[cut:], "end if")
            if calls and statement.label and not ends_loop:  # A jump to the label must meet the probe.
                result[first] = re.sub(r"\d[\d ]{0,4}" if width else r"\d+", _blank, result[first], count=1)
                result[first] = f"{statement.label:5} continue\n{written(*calls)}{result[first]}"
            elif calls:
                above = _above_directive(lines, first)
                result[above] = written(*calls) + result[above]
        masked += shape in ("where@", "forall@")
    return "".join(result), covered


def _blank(label: re.Match[str]) -> str:
    digits = label[0][: 5 - label.start()] if label.start() < 5 else label[0]
    return re.sub(r"\d", " ", digits) + label[0][len(digits) :]


def _certain_lines(statement: Statement) -> tuple[list[int], tuple[int, list[int]] | None]:
    """Return the lines that run if `statement` does and, for `if (…) ACTION`, its start and lines."""
    text = _STRING.sub(lambda match: "'" * len(match[0]), statement.text).lower()
    cut = len(text)
    if re.match(r"if@(?!then$|=|\d)", statement.shape):
        cut = next(
            m.end()
            for m in re.finditer(r"\)", text)
            if text.count("(", 0, m.end()) == text.count(")", 0, m.end())
        )
    certain, action, start = list[int](), list[int](), 0
    for index, part in statement.parts.items():
        begins = start + len(part) - len(part.lstrip())
        start += len(part)
        # A compiler may skip what follows `.and.` or `.or.`, and what follows `;` is another statement.
        if not re.search(
            r"\.(and|or)\.|;", text[cut if begins >= cut else 0 : begins + 5 * (text[begins:][:1] == ".")]
        ):
            (action if begins >= cut else certain).append(index)
    return certain, (cut, action) if cut < len(text) and (action or ";" not in text) else None


def _above_directive(lines: Sequence[str], index: int) -> int:
    """Return where a probe goes: above a directive that must stay next to the statement at `index`."""
    top = index
    while top and _DIRECTIVE.match(lines[top - 1]):
        top -= 1
        words = _DIRECTIVE.sub("", lines[top]).lower()
        if re.match(
            r"\s+(parallel\s*)?(do|simd|atomic|loop|taskloop|unroll|ivdep|(no)?vector|target|teams)", words
        ):
            return top
        if not (words[:1].strip() or (top and lines[top - 1].rstrip().endswith("&"))):
            break
    return index
