"""lab-build-tests [--guess] [OPTION...]: build the test programs that a CMake project leaves out of `all`.

`--guess` first lists the programs that are named like tests for CTest, in the folder `lab-tests`.
"""

import subprocess
import sys
from pathlib import Path

from .cmake_model import Model
from .commands import run


def list_guessed_tests(model: Model) -> None:
    lines = []
    for target in model.guessed_tests():
        name, program = target["name"], model.artifacts(target)[0]
        lines.append(f'add_test("{name}" "{program}")\n')
        lines.append(f'set_tests_properties("{name}" PROPERTIES WORKING_DIRECTORY "{program.parent}")\n')
    (model.folder / "lab-tests").mkdir(exist_ok=True)
    (model.folder / "lab-tests/CTestTestfile.cmake").write_text("".join(lines))


def main() -> int:
    model = Model(Path.cwd())
    model.request()
    if not (again := run("cmake", ".")).ok:
        print(again.output)
        return 1
    if "--guess" in sys.argv:
        list_guessed_tests(model)
    options = [word for word in sys.argv[1:] if word != "--guess"]
    used = model.used_by_tests()
    absent = [one["name"] for one in used if not all(path.exists() for path in model.artifacts(one))]
    return subprocess.call(["cmake", "--build", ".", *options, "--target", *absent]) if absent else 0


sys.exit(main())
