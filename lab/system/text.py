"""Text from outside the lab: decoded, and made safe to show."""

import json
import re

_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]?"  # colours and cursor movement
    r"|\x1b[\]PX^_][^\x07\x1b\x9c\n]*+(?:\x07|\x9c|\x1b\\)"  # window titles and GCC's hyperlinks
    r"|\x1b[ -/]*+[0-~]?"
)
# Besides C0 and C1: marks that reorder text on the screen, and code points that UTF-8 or XML can't hold.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)


def decode(data: bytes, errors: str = "strict") -> str:
    """Return the text of a user's file, saved as UTF-8 or UTF-16, without its byte order mark."""
    return data.decode(json.detect_encoding(data), errors)


def printable(text: str) -> str:
    """Drop terminal escapes and control characters. Newlines and tabs stay."""
    return _CONTROL.sub("", _ESCAPE.sub("", text))


def shorten(text: str, width: int) -> str:
    """Cut `text` to `width` characters, and mark the cut."""
    return text if len(text) <= width else text[: width - 1] + "…"


def figure_over(value: float, bound: float, *, digits: int) -> str:
    """`value` with at least `digits` digits, and with enough to show that it is over `bound`."""
    texts = (f"{value:.{count}g}" for count in range(digits, 17))
    return next((text for text in texts if float(text) > bound), repr(value))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
