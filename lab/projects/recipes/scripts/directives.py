"""Tell the lab what a build is doing, by the lines that `lab/logs/directives.py` reads."""

import os
import sys
from typing import NoReturn

# A packager's tool expects none of these, and some Makefiles take them from the environment.
_SET_BY_THE_LAB = """
    CC CXX FC AR RANLIB NM STRIP OBJCOPY OBJDUMP HOSTCC HOSTCXX CC_FOR_BUILD CXX_FOR_BUILD PYTHON
    SRC BUILD OUT PREFIX JOBS SOURCE_DATE_EPOCH CMAKE_TOOLCHAIN_FILE"""


def write(text: str) -> None:
    """Write to the build's log, even from a process whose own output goes elsewhere."""
    with open(int(os.environ.get("LAB_LOG_FD", 1)), "w", errors="replace", closefd=False) as log:
        log.write(text if text.endswith("\n") else text + "\n")


def tell(verb: str, text: str) -> None:
    write(f"[lab] ::{verb} {' '.join(text.split())}")


def report(fact: str, text: str = "") -> None:
    """Report a fact, of a kind that `lab/results/blame.py` weighs."""
    tell("fact", f"{fact} {text}")


def give_up(fact: str, text: str) -> NoReturn:
    report(fact, text)
    sys.exit(1)


def is_instrumented() -> bool:
    """Return whether this is a check's extra run under an instrument."""
    return os.path.isdir("/lab/records")


def packagers_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SET_BY_THE_LAB.split()}
