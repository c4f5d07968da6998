"""As `onednn`, with all of the library, optimised, from its own CMake project."""

import shutil
from collections.abc import Iterator

import yaml

from benchmarks.measure import Bench
from benchmarks.onednn import SCENARIO, compare

_CONFIGURE = (
    'cmake -S "$SRC/onednn" -B . -G Ninja -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib'
    ' -DDNNL_CPU_RUNTIME="$RUNTIME" -DDNNL_BUILD_TESTS=OFF -DDNNL_BUILD_EXAMPLES=OFF'
)


def measure(bench: Bench) -> Iterator[str]:
    shutil.copytree(SCENARIO.with_suffix(""), bench.folder / SCENARIO.stem)
    scenario = yaml.safe_load(SCENARIO.read_text())
    del scenario["sources"]["small"]
    steps = [_CONFIGURE, 'ninja -j "$JOBS" install']
    scenario["builds"]["onednn"] = {"sources": ["onednn"], "axes": ["RUNTIME"], "steps": steps}
    whole = bench.write("whole.yaml", yaml.safe_dump(scenario, sort_keys=False))
    # The clean build is too long to repeat.
    return compare(bench, whole, clean_builds=1, patches_on_each=bench.repeats or 3)
