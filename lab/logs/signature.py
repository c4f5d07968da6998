"""Failure signatures: equal for failures with one cause, wherever and whenever they happened.

Reports group by them, and a replay compares them with a stored run's, so a failure must keep its signature
from one release to the next. They are too coarse for a verdict: see `output_difference`.
"""

import hashlib
import re

from lab.system.text import printable

_DAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_UNIT = "(?:[nuµm]?s|m?secs?|(?:milli|micro|nano)?seconds?|mins?|minutes?)"
# Each pattern starts at the edge of a word, which keeps the time linear in the length of the text.
TIMES = [
    (rf"\b{_DAY} [A-Z][a-z]{{2}} [ \d]?\d \d\d:\d\d:\d\d(?: [A-Z]{{3,4}})? \d{{4}}", "<time>"),
    (r"\b\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d++)?)?(?:Z|[+-]\d\d:?\d\d)?", "<time>"),
    (r"\b([IWEF])\d{4} \d\d:\d\d:\d\d\.\d++ ++\d++", r"\1 <time>"),
    (r"(?<![\w:.])\d?\d:\d\d:\d\d(?:[.,]\d++)?\b", "<time>"),
    (rf"(?<![\w.])(?:\d++h ?)?(?:\d++m ?)?\d++(?:\.\d++)? ?{_UNIT}\b", "<time>"),
]
MADE_UP_NAMES = [
    (r"\b(?:cc[A-Za-z0-9]{6}(?=\.(?:o|s|ltrans|res)\b)|tmp\.\w{6,10}\b|tmp[a-z0-9_]{8}\b)", "<tmp>"),
    (r"(?<=\w)-[0-9a-f]{6}(?=\.[os]\b)|(?<=\bcmTC)_[0-9a-f]{5}\b", ""),
]
_VARYING = [
    (r"[\u2018\u2019`]", "'"),
    (r" ?\(core dumped\)| - core dumped", ""),
    *TIMES,
    # Process and thread ids
    (r"==\d++==", "==<pid>=="),
    (r"(?i)\b(pid|tid|ppid|lwp|process|thread)([ =:#]{1,3}T?)\d++\b", r"\1\2<pid>"),
    (r"(: line \d++:) ++\d++ (?=[A-Z])", r"\1 <pid> "),
    (r"(?<=\w)\[\d++\](?=: )", ""),
    (r"(?<=/proc/)\d++", "0"),
    # Paths: the file's own name stays, unless a tool made it up.
    (r"(?<![\w.+@~/-])(?:\.{0,2}/)(?:[\w.+@~-]*+/)*+(?=[\w.])", ""),
    (r"(?<![\w.+@~/-])(?:[\w.+@~-]++/)++(?=[\w+-]++\.[A-Za-z])", ""),
    *MADE_UP_NAMES,
    (r"\b(?:x86_64|aarch64|powerpc64le|s390x|riscv64)-(?:\w++-)?linux-gnu-", ""),
    # Line numbers
    (r"(\.[A-Za-z][\w+]{0,7}+|[Mm]akefile\d?|BUILD|<stdin>|\{standard input\})(?::\d++){1,2}", r"\1"),
    (r"(\.[A-Za-z][\w+]{0,7}+)\(\d++(?:,\d++)?\)(?=:)", r"\1"),
    (r"\b([Ll]ine):? \d++", r"\1 <n>"),
    (r"^ *+\d++ \|", "|"),
    # Addresses. Eight digits, or sixteen with high bits set, are more likely the bits of a number.
    (r"\+0x[0-9a-fA-F]++", ""),
    (r"\b0x(?:[0-9a-fA-F]{9,14}|(?:00|ffff[89a-f])[0-9a-fA-F]{11,14})\b", "<address>"),
    (r"(\b(?:at|address|addr|pc|bp|sp|ip)[ =:]{1,2}|#\d++ ++)0x[0-9a-fA-F]++", r"\1<address>"),
    (r" ?\(BuildId: [0-9a-f]++\)", ""),
]


def normalize(text: str) -> str:
    """Take out addresses, paths, line numbers, times and process ids, and even out the spacing."""
    text = printable(text)
    for pattern, replacement in _VARYING:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return "\n".join(" ".join(words) for line in text.split("\n") if (words := line.split()))


def signature(*parts: str | None) -> str:
    """A short digest of the normalized parts."""
    return hashlib.sha256("\0".join(normalize(part or "") for part in parts).encode()).hexdigest()[:12]
