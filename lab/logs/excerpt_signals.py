"""How shells, QEMU, make, ctest and Python say that a process died of a signal."""

import re

# By description: the numbers in a log are Linux's, and this may be read on a Mac.
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Illegal instruction": "SIGILL",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Aborted": "SIGABRT",
    "Killed": "SIGKILL",
    "Terminated": "SIGTERM",
    "Trace/breakpoint trap": "SIGTRAP",
    "Bad system call": "SIGSYS",
    "Alarm clock": "SIGALRM",
    "CPU time limit exceeded": "SIGXCPU",
    "File size limit exceeded": "SIGXFSZ",
}
CTEST_SIGNALS = {
    "SegFault": "SIGSEGV",
    "Illegal": "SIGILL",
    "Numerical": "SIGFPE",
    "Bus error": "SIGBUS",
    "Subprocess aborted": "SIGABRT",
    "Child aborted": "SIGABRT",
    "Subprocess killed": "SIGKILL",
    "Subprocess terminated": "SIGTERM",
    "SIGTRAP": "SIGTRAP",
}
_NAMES = _SIGNALS | CTEST_SIGNALS
_DESCRIPTION = f"({'|'.join(_SIGNALS)})"
_CRASH = re.compile(
    rf"qemu: uncaught target signal \d+ \({_DESCRIPTION}\)"
    rf"|: line \d+: +\d+ {_DESCRIPTION}"
    rf"|^ +\d+ {_DESCRIPTION} +(?:\(core dumped\) )?\| "  # a later command of a pipeline
    rf"|^{_DESCRIPTION}(?: \(core dumped\))?$"
    rf"|^g?make(?:\[\d+\])?: \*\*\* \[.*\] {_DESCRIPTION}"
    rf"|Fatal Python error: {_DESCRIPTION}"
    rf"|Test +#\d+: .*(?:\.|\*\*\*Exception: )({'|'.join(CTEST_SIGNALS)})"
)

_MENTION = re.compile(rf"\b(?:(SIG[A-Z]{{3,4}})|{_DESCRIPTION}|(Subprocess aborted))\b")

WORDS = (
    *(edge + text.encode() for text in _SIGNALS for edge in ((b" ", b"\n") if len(text) < 7 else (b"",))),
    b"uncaught target signal",
    b"***Exception: ",
)
"""A line that reports a fatal signal holds one of these."""


def signal_mentioned(text: str) -> str | None:
    """The first signal that `text` names in any way, which is no proof that a process died of it."""
    match = _MENTION.search(text)
    return _NAMES.get(match[0], match[0]) if match else None


def signal_in(line: str) -> str | None:
    """The name of the signal, if this line says that a process died of one."""
    match = _CRASH.search(line)
    return _NAMES[match[match.lastindex or 0]] if match else None
