"""What the record of instructions costs, and what inference saves, on libdeflate and on Python."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.measure import Bench
from benchmarks.projects import PROJECTS, unpack

PYTHON = """
build_mode: hybrid
checks: {name: imports, run: 'for _ in 1 2 3; do $PYTHON -c "import argparse, decimal, json, unittest"; done'}
"""
_EARLIER_TARGETS = "x86_64,aarch64/neoverse-n1,aarch64/sve*"


def measure(bench: Bench) -> Iterator[str]:
    unpack(PROJECTS["libdeflate"], bench.folder / "libdeflate")
    bench.write("python.yaml", PYTHON)

    def checks(project: str, qemu: str, *targets: str) -> float:
        """Return the seconds of the checks, on one core. They include reading the record."""
        words = [
            "--jobs",
            "1",
            "--out",
            "run",
            *(word for target in targets for word in ("--target", target)),
        ]
        bench.command("env", f"LAB_QEMU={qemu}", sys.executable, "-m", "lab", "run", project, *words)
        return sum(float(check["seconds"]) for check in bench.checks())

    ours, theirs = partial(checks, "libdeflate", "backport"), partial(checks, "libdeflate", "stable")
    pair = bench.interleave(ours, partial(theirs, _EARLIER_TARGETS), 3)
    yield pair.within("libdeflate's default checks", "on two CPUs less, with none inferred", 0.6)
    for project in ("libdeflate", "python.yaml"):
        recorded, plain = partial(checks, project, "backport"), partial(checks, project, "stable")
        pair = bench.interleave(partial(recorded, "neoverse-n1"), partial(plain, "neoverse-n1"), 3)
        yield pair.within(f"{project} with the record", "without", 1.1)
        pair = bench.interleave(partial(recorded, "sve128"), partial(recorded, "neoverse-n1"), 3)
        yield pair.within(f"{project} on sve128", "on neoverse-n1", 1.15)
