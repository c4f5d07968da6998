"""What it costs to start: the command, one check in the sandbox, and a run in which nothing changed."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import mean

from benchmarks.measure import SCENARIOS, Bench, Pair
from lab.execute.options import Options
from lab.execute.session import Session
from lab.targets.table import known_targets

COUNT = 40
SCENARIO = f"""
targets: aarch64/sve256
build: echo 'int main(void) {{}}' | $CC -xc -static -o program - && cp program $OUT
checks: {{name: start, run: ./program, matrix: {{N: {list(range(COUNT))}}}}}
"""


def measure(bench: Bench) -> Iterator[str]:
    def python() -> float:
        return bench.command(sys.executable, "-c", "pass").seconds

    for arguments, goal in ((["--help"], 150), (["validate", SCENARIOS / "sleef-accuracy.yaml"], 300)):
        pair = bench.interleave(lambda arguments=arguments: bench.lab(*arguments).seconds, python, 15)
        yield pair.more(f"lab {arguments[0]}", "python -c pass", goal)

    def check() -> float:
        """From making the cell's folders to removing them."""
        bench.lab("run", bench.write("start.yaml", SCENARIO), "--jobs", "1", "--out", "run")
        return mean(one["seconds"] for one in bench.checks())

    check()
    with Session(Options()) as session:
        qemu = [session.images.libexec() / "qemu-aarch64", "-cpu", known_targets()["aarch64/sve256"].qemu]

    def bare() -> float:
        (program,) = bench.folder.glob("run/out/builds/**/program")
        began = time.perf_counter()
        for _ in range(COUNT):
            subprocess.run([*qemu, program], check=True)
        return (time.perf_counter() - began) / COUNT

    yield bench.interleave(check, bare, 5).more("one check", "bare qemu-aarch64", 20)

    def execute() -> float:
        (program,) = bench.folder.glob("run/out/builds/**/program")
        return bench.lab("exec", "--target=aarch64/sve256", f"./{program.relative_to(bench.folder)}").seconds

    execute()
    yield bench.interleave(execute, bare, 7).more("lab exec", "bare qemu-aarch64", 400)

    def unchanged() -> float:
        return bench.lab("run", "sleef-accuracy", "--check=tanhf-near-zero", "--jobs=1", "--out=run").seconds

    def its_checks() -> float:
        return sum(one["seconds"] for one in bench.checks())

    unchanged()
    runs = [(unchanged(), its_checks()) for _ in range(bench.repeats or 7)]
    pair = Pair([whole for whole, _ in runs], [checks for _, checks in runs])
    yield pair.more("a run in which nothing changed", "its checks", 700)
