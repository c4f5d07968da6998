"""Build real projects for aarch64 in each mode. Compare the processor time, and the objects."""

import json
import re
from collections.abc import Iterator
from functools import partial

from benchmarks.measure import DATA, Bench, Pair

SOURCES = {"jansson": "2.14-2", "double-conversion": "3.3.1-1", "sleef": "3.9.0-1"}
EMULATED = ("jansson", "double-conversion")
_AFTERWARDS = (
    "times > $OUT/times; find . -name '*.o' ! -path '*/CompilerId*' | xargs sha256sum > $OUT/objects"
)


def build(bench: Bench, name: str, mode: str, objects: dict[str, dict[str, str]]) -> float:
    """Return the processor seconds of a clean build's processes, and note its objects' sums under `mode`."""
    scenario = {
        "sources": {"project": {"debian": f"{name}={SOURCES[name]}"}},
        "targets": "aarch64",
        "build_mode": mode,
        # An emulated build elsewhere has no compiler cache, whose misses would only slow it.
        "env": {"CCACHE_DISABLE": "1"} if mode == "emulated" else {},
        "build": (DATA / f"hybrid/{name}.sh").read_text() + _AFTERWARDS,
    }
    bench.forget("builds", "ccache")
    bench.lab("run", bench.write("scenario.yaml", json.dumps(scenario)), "--out", run := f"{name}-{mode}")
    (out,) = (bench.folder / run).glob("out/builds/*/*")
    objects[mode] = dict(line.split()[::-1] for line in (out / "objects").read_text().splitlines())
    times = re.findall(r"(\d+)m([\d.]+)s", (out / "times").read_text())
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)


def measure(bench: Bench) -> Iterator[str]:
    for name in SOURCES:
        objects: dict[str, dict[str, str]] = {}
        hybrid, cross = (partial(build, bench, name, mode, objects) for mode in ("hybrid", "cross"))
        pair = bench.interleave(hybrid, cross, 3)
        yield pair.within(f"{name} hybrid", "cross", 1.2)
        if name in EMULATED:
            slow = build(bench, name, "emulated", objects)
            yield Pair(pair.ours, [slow] * len(pair.ours)).faster(f"{name} hybrid", "emulated", 15)
            differing = sorted({file for file, _ in objects["hybrid"].items() ^ objects["emulated"].items()})
            yield f"{name}: of {len(objects['emulated'])} objects, these differ: {differing or 'none'}"
