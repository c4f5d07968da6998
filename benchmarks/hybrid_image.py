"""Make the image for aarch64 from nothing, as a hybrid one and as a cross one. Compare the processor time."""

import os
from collections.abc import Iterator

from benchmarks.measure import Bench, Pair


def measure(bench: Bench) -> Iterator[str]:
    for kind in ("images", "tools"):
        (bench.cache / kind).unlink()

    def made(keys: str) -> float:
        before = os.times()
        bench.lab("run", bench.write("scenario.yaml", f"build: 'true'\n{keys}\n"))
        return sum(os.times()[2:4]) - sum(before[2:4])

    # Both need the machine's own image, for QEMU, and the cross compiler, for the probe.
    own = made("targets: x86_64")
    cross = own + made("targets: aarch64")
    hybrid = cross + made("targets: aarch64\nbuild_mode: hybrid")
    yield Pair([hybrid], [cross]).within("hybrid", "cross", 2)
