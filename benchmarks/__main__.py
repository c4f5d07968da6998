"""Run the benchmarks, and print each ratio with its spread."""

import argparse
import compileall
import platform
from importlib import import_module
from pathlib import Path

import lab
from benchmarks.measure import bench
from lab.system.cores import usable_cores
from lab.targets.cpuinfo import this_machine

# Each is a module with `measure(bench)`, which yields lines.
NAMES = (
    "sleef",
    "emulated",
    "hybrid",
    "hybrid_image",
    "languages",
    "onednn",
    "trivial",
    "start",
    "ulp",
    "growth",
    "cpus",
    "projects",
    "faults",
    "recipes",
    "coverage",
    "profile",
    "kernels",
    "reports",
    "runtimes",
    "bisect",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; all by default")
parser.add_argument("--repeats", type=int, help="pairs to run, in place of each benchmark's own number")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"no benchmark is called {', '.join(unknown)}")

# An installed lab has its bytecode.
compileall.compile_dir(Path(lab.__file__).parent, quiet=1)
print(f"{this_machine().model}, {usable_cores()} cores, Linux {platform.release()}")
print("Medians, with the least and the greatest in brackets.")
for name in arguments.names or NAMES:
    with bench(arguments.repeats) as place:
        for line in import_module(f"benchmarks.{name}").measure(place):
            print(f"{name}: {line}", flush=True)
