"""The SLEEF benchmark, against the same build in an emulated aarch64 root, as binfmt-based CI does it."""

from collections.abc import Iterator

from benchmarks.measure import Bench
from benchmarks.sleef import from_nothing, prepare


def measure(bench: Bench) -> Iterator[str]:
    cross = prepare(bench)
    # Without the compiler cache, which such CI lacks, and whose misses would only slow it.
    emulated = prepare(bench, "build_mode: emulated\nenv: {CCACHE_DISABLE: 1}\n")
    pair = bench.interleave(lambda: from_nothing(bench, cross), lambda: from_nothing(bench, emulated), 3)
    yield pair.faster("lab", "emulated root", 10)
