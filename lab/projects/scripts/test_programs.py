"""lab-test-programs [FOLDER]: run each program below this folder that is named like a test.

They start in FOLDER, each as a recipe of make's.
"""

import os
import subprocess
import sys
from pathlib import Path

from .named_tests import is_makes_test


def is_test(file: Path) -> bool:
    if file.is_symlink() or not (file.is_file() and os.access(file, os.X_OK)) or ".git" in file.parts:
        return False
    if file.suffix == ".test":  # A script of such a name is written for a harness.
        with file.open("rb") as program:
            return program.read(4) == b"\x7fELF"
    return not file.suffix and is_makes_test(file.name, Path())


start = (*sys.argv, ".")[1]
programs = sorted(os.path.relpath(file, start) for file in Path().rglob("*") if is_test(file))
rules = "".join(f"all: ./{one}.run\n./{one}.run: ; ./{one}\n" for one in programs)
sys.exit(
    subprocess.run(["make", "-k", "-f", "-", "--eval", "all:"], input=rules, text=True, cwd=start).returncode
)
