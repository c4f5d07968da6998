"""The `lab-` commands that steps and checks can call. Their code is in `scripts/`."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from lab.checks.suites.make import HOOK

_SCRIPTS = Path(__file__).with_name("scripts")
_COMMANDS = {
    "lab-ask": "ask.py",
    "lab-build-tests": "build_tests.py",
    "lab-cargo-features": "cargo_features.py",
    "lab-checkout": "checkout.py",
    "lab-go-tests": "go_tests.sh",
    "lab-make": "make.sh",
    "lab-pip-install": "pip_install.py",
    "lab-test-programs": "test_programs.py",
    "lab-use-crates": "use_crates.sh",
    "lab-use-installed": "use_installed.py",
}
# Not by PYTHONPATH, which the programs that a helper starts would inherit.
_START = """#!/bin/sh
exec "$HOSTPYTHON" -IB -c 'import sys; sys.path.append("/lab"); import helpers.{module}' "$@"
"""
_CALL = re.compile("|".join(_COMMANDS))


def files_for(scripts: Iterable[str]) -> dict[str, str]:
    """Return the files to add to a job. Only one that calls a helper gets them, and has them in its key."""
    return files() if any(map(_CALL.search, scripts)) else {}


@cache
def files() -> dict[str, str]:
    sources = (*sorted(_SCRIPTS.glob("*.*")), HOOK / "hook.mk")
    found = {f"/lab/helpers/{file.name}": file.read_text() for file in sources}
    for command, script in _COMMANDS.items():
        start = _START.format(module=script.removesuffix(".py"))
        found[f"/lab/bin/{command}"] = start if script.endswith(".py") else found[f"/lab/helpers/{script}"]
    return found
