"""lab-pip-install PREFIX [OPTION...]: install the project that is here, and have its tests see only that."""

import os
import re
import subprocess
import sys
from pathlib import Path

from .commands import find_backends_programs
from .installed import use_installed

_OPTIONS = ("--verbose", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile")
_COMPILER_ERROR = re.compile(r":\d+: (?:fatal )?error: |: error: unrecognized")


def install(prefix: Path) -> bool:
    command = [
        os.environ["PYTHON"],
        "-m",
        "pip",
        "install",
        *_OPTIONS,
        "--target",
        str(prefix),
        *sys.argv[2:],
        ".",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as pip:
        lines = []
        for line in pip.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    output = "".join(lines)
    # Some projects go on without an extension that does not compile, and their tests then pass without it.
    if pip.returncode or re.search(r'building extension ".*" failed', output):
        return False
    if re.search(r"building '.*' extension", output) and not any(prefix.rglob("*.so*")):
        if _COMPILER_ERROR.search(output):
            return False
        print(
            f"[lab] ::note The project has compiled parts, and none was built for {os.environ['LAB_ARCH']}."
        )
    return True


def main() -> int:
    find_backends_programs()
    prefix = Path(sys.argv[1])
    if not install(prefix):
        return 1
    use_installed(prefix)
    return 0


sys.exit(main())
