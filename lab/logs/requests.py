"""The line by which `libexec/facts.c` marks, in a program's own output, a request that QEMU can't meet."""

import re

_LEAD = "lab: a program asked the emulator for "


def line_for(request: str) -> str:
    return _LEAD + request


def requests_in(output: str) -> set[str]:
    return set(re.findall(rf"{_LEAD}(\w+)", output))
