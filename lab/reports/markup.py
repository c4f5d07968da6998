"""Markdown in which text from logs and test names stays text, on GitHub and on GitLab."""

import re
from collections.abc import Iterable, Sequence

_CODE = re.compile(r"`([^`]+)`")
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# Forges look for mentions and references after they have undone any escape; a word joiner stops them.
_REFERENCE = re.compile(r"@(?=\S)|[#!](?=\d)")
_URL = re.compile(r"https?://[\w.:\[\]-]+(?:/[\w./#%~-]*)?")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = _one_line(text).strip()
    pad = " " if "`" in text else ""
    ticks = _ticks(text, 1)
    return f"{ticks}{pad}{text}{pad}{ticks}" if text else ""


def prose(text: str) -> str:
    """Escape `text` as one line of Markdown, keeping only its `code` spans."""
    parts = _CODE.split(_one_line(text).strip())
    line = ""
    for number, part in enumerate(parts):
        if number % 2:
            # Two spans that touch would read as one longer delimiter.
            line += (" " if line.endswith("`") else "") + code(part)
        else:
            escaped = _SPECIAL.sub(r"\\\g<0>", part).translate(_ENTITIES)
            # A bare address would become a link that swallows the next escape or backtick.
            escaped = escaped.replace("://", ":\u2060//").replace("www.", "www\u2060.")
            line += _REFERENCE.sub("\\g<0>\u2060", escaped)
    # At the start of a line these begin a heading, a list or one of GitLab's quick actions.
    return re.sub(r"^(?:\d+(?=[.)](?:\s|$))|(?=[#+=/-]))", r"\g<0>\\", line)


def link(text: str, url: str) -> str:
    return f"[{prose(text)}]({url})" if _URL.fullmatch(url) else code(url)


def block(text: str, language: str = "text") -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of Markdown cells. A bar ends a cell even inside `code`, so each one is escaped."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in cells) + " |"

    return "\n".join([line(head), line(["---"] * len(head)), *map(line, rows)])


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def folded(summary: str, body: str) -> str:
    """Return `body` as a collapsed section. `summary` is not escaped, so it must be the lab's own text."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
