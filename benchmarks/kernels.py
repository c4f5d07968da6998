"""What `kernels` costs, on code that calls assembly all the time and on code that hardly does."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.cpus import PYTHON
from benchmarks.measure import DATA, Bench


def measure(bench: Bench) -> Iterator[str]:
    bench.write("python.yaml", PYTHON)

    def seconds(scenario: str | Path, instrument: str) -> float:
        options = ("--target=neoverse-n1", f"--instrument={instrument}", "--jobs=1", "--out=run")
        bench.lab("run", scenario, *options)
        return sum(float(check["seconds"]) for check in bench.checks())

    for scenario in (DATA / "instruments/codecs.yaml", Path("python.yaml")):
        seconds(scenario, "kernels")
        pair = bench.interleave(partial(seconds, scenario, "kernels"), partial(seconds, scenario, "none"), 5)
        yield pair.within(f"{scenario.name} under kernels", "without", 3)
