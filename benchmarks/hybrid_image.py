"""Make the image for aarch64 from nothing, as a hybrid one and as a cross one."""

from collections.abc import Iterator

from benchmarks.measure import Bench, Pair


def measure(bench: Bench) -> Iterator[str]:
    for kind in ("images", "tools"):
        (bench.cache / kind).unlink()

    def made(keys: str) -> float:
        return bench.lab("run", bench.write("scenario.yaml", f"build: 'true'\n{keys}\n")).seconds

    # Both need the machine's own image, for QEMU.
    own = made("targets: x86_64")
    hybrid = own + made("targets: aarch64\nbuild_mode: hybrid")
    cross = own + made("targets: aarch64")
    yield Pair([hybrid], [cross]).within("hybrid", "cross", 2)
