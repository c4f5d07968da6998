"""Build the tests of a crate and of a Go module for aarch64, as `hybrid` does and as one would by hand."""

import json
import re
from collections.abc import Iterator
from functools import partial

from benchmarks.measure import Bench

_TRIPLE = "aarch64-unknown-linux-gnu"
# half's dependencies have procedural macros and build scripts.
_RUST = {
    "sources": {"project": {"debian": "rust-half"}, "crates": {"dependencies_of": "project/Cargo.toml"}},
    "env": {"CARGO_HOME": "$SRC/crates"},
    "build": "cp -R $SRC/crates/tree/. $SRC/project; cd $SRC/project; cargo test --no-run --features serde",
}
# Both start with an empty cache, so the library that comes compiled with the lab's Go is of no help.
_GO = {
    "sources": {"project": {"debian": "golang-github-klauspost-compress"}},
    "env": {"GOCACHE": "/tmp/cache"},
    "build": "cd $SRC/project; go test -c -o $BUILD/ ./flate ./huff0 ./fse",
}
_BY_HAND = {
    "rust": {
        "packages": ["cargo", "libstd-rust-dev:target"],
        "env": {
            "CARGO_BUILD_TARGET": _TRIPLE,
            f"CARGO_TARGET_{_TRIPLE.upper().replace('-', '_')}_LINKER": "$CC",
        },
    },
    "go": {"packages": ["golang-go"], "env": {"GOARCH": "arm64"}},
}


def build(bench: Bench, name: str, *, by_hand: bool) -> float:
    """Return the processor seconds of a clean build's processes."""
    scenario = {**(_RUST if name == "rust" else _GO), "targets": "aarch64"}
    scenario["build"] += "; times > $OUT/times"
    if by_hand:
        scenario |= _BY_HAND[name] | {"env": scenario["env"] | _BY_HAND[name]["env"]}
    else:
        scenario |= {"build_mode": "hybrid", "compiler": name}
    bench.forget("builds", "ccache")
    bench.lab("run", bench.write("scenario.yaml", json.dumps(scenario)), "--out", run := f"{name}-{by_hand}")
    (out,) = (bench.folder / run).glob("out/builds/*/*")
    times = re.findall(r"(\d+)m([\d.]+)s", (out / "times").read_text())
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)


def measure(bench: Bench) -> Iterator[str]:
    for name in _BY_HAND:
        hybrid, by_hand = (partial(build, bench, name, by_hand=one) for one in (False, True))
        yield bench.interleave(hybrid, by_hand, 3).within(f"{name} hybrid", "a cross build by hand", 1.3)
