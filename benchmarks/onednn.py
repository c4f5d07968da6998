"""A verdict on a one-file patch to oneDNN with base cached, against a clean build and check."""

from collections.abc import Iterator
from secrets import token_hex

from benchmarks.measure import SCENARIOS, Bench, Pair, spread

SCENARIO = SCENARIOS / "onednn-threads.yaml"
_ONE_CELL = ("--target=neoverse-v1", "--set=RUNTIME=THREADPOOL", "--check=thread-count", "--out=run")


def measure(bench: Bench) -> Iterator[str]:
    # The clean build is too long to repeat.
    clean = bench.lab("run", SCENARIO, *_ONE_CELL, "--side=base", expect=1).seconds
    # A failed build exits with 1 too.
    if [check["outcome"] for check in bench.checks()] != ["failed"]:
        raise SystemExit(f"base did not show the fault:\n{bench.said.read_text()}")
    pair, building = Pair([], []), []
    for _ in range(bench.repeats or 3):
        pair.theirs.append(clean)
        pair.ours.append(_verdict(bench))
        building.append(sum(build["seconds"] for build in bench.builds() if not build["cached"]))
    yield pair.faster("a verdict", "a clean build and check", 20)
    yield f"of the verdict, building takes {spread(building)} s"


def _verdict(bench: Bench) -> float:
    fix = (SCENARIOS / "onednn-threads/count-cores.patch").read_text()
    # The comment makes it a patch of which nothing is cached.
    line = "+#elif DNNL_AARCH64"
    patch = bench.write("new.patch", fix.replace(line, f"{line} // {token_hex(4)}"))
    seconds = bench.lab("run", SCENARIO, *_ONE_CELL, f"--patch=onednn={patch}").seconds
    if bench.checks()[-1]["verdict"] != "fixed":
        raise SystemExit(f"the patch was not found to fix it:\n{bench.said.read_text()}")
    return seconds
