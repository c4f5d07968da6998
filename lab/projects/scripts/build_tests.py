"""lab-build-tests [OPTION...]: build the test programs that a CMake project leaves out of `all`."""

import subprocess
import sys
from pathlib import Path

from .cmake_model import Model
from .commands import run


def main() -> int:
    model = Model(Path.cwd())
    model.request()
    if not (again := run("cmake", ".")).ok:
        print(again.output)
        return 1
    used = model.used_by_tests()
    absent = [one["name"] for one in used if not all(path.exists() for path in model.artifacts(one))]
    return subprocess.call(["cmake", "--build", ".", *sys.argv[1:], "--target", *absent]) if absent else 0


sys.exit(main())
