"""Recognise a recipe's failures that come from the sandbox or the emulator, and not from the recipe."""
# mypy: ignore-errors

import os
import re

from elf_files import MACHINES, TARGETS, architecture

_NO_NETWORK = re.compile(
    r"Could(?: not|n.t) resolve host|Temporary failure in name resolution|Network is unreachable"
    r"|unable to resolve host address"
)
# As CTest, Meson and pytest-timeout put it.
_TOO_SLOW = re.compile(r"\*\*\*Timeout|\sTIMEOUT\s+\d+\.\d+s|Failed: Timeout")
_OTHER_FAILURE = re.compile(r"\*\*\*(?:Failed|Exception)|\s(?:FAIL|ERROR)\s+\d+\.\d+s|(?m:^E +assert)")
_NO_PTRACE = re.compile(r"ptrace: Function not implemented|LeakSanitizer does not work under ptrace")


def is_emulated() -> bool:
    """Return whether QEMU runs the job's programs: on another architecture, or on a lesser CPU."""
    started_under_qemu = os.path.isfile("/lab/run/programs") and os.path.getsize("/lab/run/programs") > 0
    return started_under_qemu or architecture(MACHINES) != architecture(TARGETS)


def is_instrumented() -> bool:
    """Return whether this is a check's extra run under an instrument."""
    return os.path.isdir("/lab/records")


def excuse(step: str, output: str, *, emulated: bool) -> str | None:
    """Return why the failed `step` that printed `output` says nothing about the recipe, or None."""
    if found := _NO_NETWORK.search(output):
        return (
            f"the {step} step tries to reach the network ({found[0]}); a scenario can grant `network: true`"
        )
    if emulated and not _OTHER_FAILURE.search(output):
        if _TOO_SLOW.search(output):
            return f"a test in the {step} step ran out of its own time, which emulation alone can cause"
        if _NO_PTRACE.search(output):
            return f"the {step} step needs ptrace, which QEMU lacks"
    return None
