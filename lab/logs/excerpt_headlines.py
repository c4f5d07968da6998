"""Headlines for errors whose first line doesn't say enough. Each is given as parts to be joined."""

import re
from itertools import pairwise, takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

_REPORT = re.compile(r"\w+Sanitizer: .*?(?= on (?:unknown )?(?:address|0x)|:? \(pid=|: 0x| in thread |$)")
_FRAME = re.compile(
    r" +#\d+ +(?:0x[0-9a-f]+ in )?(?P<function>.+?) (?P<file>\S+:\d+)(?: \(\S+\))?(?: \(BuildId.*)?"
)
_FRAME_WITHOUT_FILE = re.compile(r" +#\d+ +0x[0-9a-f]+ in (?P<function>[^_].*?) \((?!/usr/|/lib)\S+\+0x")
_NOT_THE_SOFTWARES = re.compile(r"libsanitizer/|compiler-rt/|^(?:\.\./)+(?:sysdeps|csu)/|^/usr/include/")
CHAINED = r"(?:During handling of the above exception|The above exception was the).*:"
"""What Python prints between two exceptions of a chain."""
_CHAIN = re.compile(rf"(?:\n*{CHAINED}\n+Traceback .*\n(?: .*\n)++(?P<last>.+))+")
_CMAKES_OWN_PLACE = re.compile(r" at \S*/share/cmake[^/]*/Modules/\S+ \(message\)")


def of_sanitizer(line: str, below: list[str]) -> list[str]:
    """Return the kind of fault, and the innermost frame that is the software's own."""
    report = _REPORT.search(line)
    frame = first_frame(below)
    return [report[0] if report else line, *([f"in {frame}"] if frame else [])]


class Frame(NamedTuple):
    """A function in a sanitizer's stack."""

    function: str
    place: str = ""

    def __str__(self) -> str:
        return f"{self.function} at {self.place}" if self.place else self.function


def first_frame(below: list[str]) -> Frame | None:
    """Return the software's own innermost frame in the report whose lines are `below` its first."""
    return own_frame(list(takewhile(lambda text: "Sanitizer: " not in text, below[:100])))


def own_frame(stack: list[str]) -> Frame | None:
    """Return the innermost function of a sanitizer's stack that is the software's own, with its line."""
    lines = [text[:2000] for text in stack]
    for frame in map(_FRAME.fullmatch, lines):
        if frame and not _NOT_THE_SOFTWARES.search(frame["file"]):
            return Frame(frame["function"], PurePosixPath(frame["file"]).name)
    bare = next(filter(None, map(_FRAME_WITHOUT_FILE.match, lines)), None)
    return Frame(bare["function"]) if bare else None


def without_system_callers(report: str) -> str:
    """Leave out the frames of system code, such as the dozens behind `std::async`, but for the innermost."""

    def is_kept(line: str) -> bool:
        frame = _FRAME.fullmatch(line)
        return not (frame and _NOT_THE_SOFTWARES.search(frame["file"])) or line.split()[0] == "#0"

    return "\n".join(filter(is_kept, report.split("\n")))


def last_of_chain(below: list[str]) -> str | None:
    """Return the Python exception that was raised last, if others follow the one above `below`."""
    chain = _CHAIN.match("\n".join(below[:2000]))
    return chain["last"] if chain else None


def of_cmake(line: str, below: list[str]) -> list[str]:
    """Return the first paragraph of the message, which CMake wraps, and any list that follows it."""
    paragraph = list(takewhile(lambda text: text.startswith("  "), below))
    parts = [_CMAKES_OWN_PLACE.sub("", line), *paragraph]
    if paragraph and paragraph[-1].endswith(":"):
        items = takewhile(lambda text: text.startswith("  "), below[len(paragraph) + 1 :])
        parts.append(", ".join(item.strip().removeprefix("- ") for item in items))
    return [part for part in parts if part]


def of_rustc(line: str, below: list[str]) -> list[str]:
    """Return the place, the error, and what rustc writes under the code at fault."""
    at = next((number for number, text in enumerate(below[:3]) if "--> " in text), 0)
    line = " ".join([line, *below[:at]])
    quote = takewhile(lambda text: re.match(r"[\s\d.]", text), below[at:])
    label = next((found[1] for text in quote if (found := re.search(r"\|.*\^[-\s^]* (\w.*)", text))), "")
    return [
        f"{''.join(below[at : at + 1]).strip().removeprefix('--> ')}:",
        f"{line}: {label}" if label else line,
    ]


def of_cargo(line: str, below: list[str]) -> list[str]:
    """Return what Cargo failed to do, and the last of its causes."""
    chain = list(takewhile(lambda text: re.match(r"\s|$|Caused by:", text), below))
    causes = [after for text, after in pairwise(chain) if text == "Caused by:"]
    return [f"{line}:", *causes[-1:]]


def of_panic(line: str, below: list[str]) -> list[str]:
    """Return the place and the message, with the two values of a failed comparison."""
    place = line.partition(" panicked at ")[2]
    if not place.endswith(":"):  # Before Rust 1.73 the message came first.
        return [f"panicked at {place}"]
    values = takewhile(lambda text: re.match(r" +(?:left|right): ", text), below[1:])
    return [place, *below[:1], *values]


def of_gtest(line: str, below: list[str]) -> list[str]:
    """Return the place and the message, in which each value has lines of its own."""
    message = takewhile(lambda text: text.strip() and not re.match(r"\[ |.*: Failure$", text), below[:8])
    text = re.sub(r" +Which is: (.*)", r"    (which is \1)", "\n".join(message))
    text = re.sub(r"(?s)(Expected equality of these values:\n  .*?\n  )(?=\S)", r"\1and ", text, count=1)
    return [line, *filter(None, text.split("\n"))]


def of_diff(line: str, below: list[str]) -> list[str]:
    """Return the first line that a unified diff removes, and the first that it adds."""
    hunk = list(takewhile(lambda text: text[:1] in "-+ \\", below))
    first = (next((f"`{text}`" for text in hunk if text.startswith(mark)), None) for mark in "-+")
    return ["the output differs:", *filter(None, first)]
