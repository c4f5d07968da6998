"""What every benchmark uses: a place to work, interleaved timing, and how a result is put."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from lab.config.places import bundled, cache_root
from lab.system.files import remove_tree

DATA = Path(__file__).with_name("data")
SCENARIOS = bundled("scenarios")
_READY = ("images", "tools", "portable", "inputs", "indexes", "locks")

Timed = Callable[[], float]
"""Does the work once, and returns the seconds that count."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak resident memory of the process itself, without its children."""


@dataclass(frozen=True)
class Bench:
    """A folder, and a cache that has the images and downloads ready and nothing else."""

    folder: Path
    repeats: int | None

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def said(self) -> Path:
        """The last command's output."""
        return self.folder / "said.log"

    def checks(self) -> list[dict[str, Any]]:
        """Those of the last run with `--out run`."""
        return self._results()["checks"]

    def builds(self) -> list[dict[str, Any]]:
        return self._results()["builds"]

    def _results(self) -> dict[str, list[dict[str, Any]]]:
        return json.loads((self.folder / "run/results.json").read_text())

    def write(self, name: str, text: str) -> Path:
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def forget(self, *kinds: str) -> None:
        """Empty these parts of the cache."""
        for kind in kinds:
            remove_tree(self.cache / kind)

    def command(self, *argv: str | Path, expect: int = 0) -> Cost:
        env = os.environ | {"LAB_CACHE": str(self.cache), "PYTHONPATH": str(Path(__file__).parents[1])}
        with self.said.open("w+") as output:
            began = time.perf_counter()
            child = subprocess.Popen(argv, cwd=self.folder, env=env, stdout=output, stderr=output)
            peak = _watch(child)
            seconds = time.perf_counter() - began
            if child.returncode != expect:
                output.seek(0)
                raise SystemExit(f"{argv} ended with {child.returncode}:\n{output.read()[-3000:]}")
        return Cost(seconds, peak / 1e6)

    def lab(self, *arguments: str | Path, expect: int = 0) -> Cost:
        return self.command(sys.executable, "-m", "lab", *arguments, expect=expect)

    def interleave(self, ours: Timed, theirs: Timed, repeats: int) -> "Pair":
        """They take turns to go first, which cancels a drift in the machine's speed."""
        pair = Pair([], [])
        for number in range(self.repeats or repeats):
            turns = [(ours, pair.ours), (theirs, pair.theirs)]
            for work, times in reversed(turns) if number % 2 else turns:
                times.append(work())
        return pair


def _watch(child: subprocess.Popen[bytes]) -> int:
    """Wait for the process, and return its peak memory in bytes."""
    peak, ended = 0, os.pidfd_open(child.pid)
    while not select.select([ended], [], [], 0.05)[0]:
        lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
        peak = next((int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM")), peak)
    os.close(ended)
    child.wait()
    return peak


@dataclass(frozen=True)
class Pair:
    ours: list[float]
    theirs: list[float]

    def faster(self, work: str, rival: str, goal: float) -> str:
        ratios = [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        return self._line(work, rival, f"{spread(ratios)} times faster", goal, median(ratios) >= goal)

    def within(self, work: str, rival: str, goal: float) -> str:
        ratios = [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        return self._line(work, rival, f"{spread(ratios)} times as long", goal, median(ratios) <= goal)

    def more(self, work: str, rival: str, goal_ms: float) -> str:
        extra = [1000 * (ours - theirs) for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        return self._line(work, rival, f"{spread(extra)} ms more", goal_ms, median(extra) <= goal_ms)

    def _line(self, work: str, rival: str, result: str, goal: float, met: bool) -> str:
        times = f"{work} {spread(self.ours)} s, {rival} {spread(self.theirs)} s"
        return f"{times}: {result} in {len(self.ours)} pairs; goal {goal:g} {'met' if met else 'MISSED'}"


def spread(values: Sequence[float]) -> str:
    middle, least, most = (
        f"{float(f'{value:.3g}'):g}" for value in (median(values), min(values), max(values))
    )
    return f"{middle} [{least}, {most}]" if len(values) > 1 else middle


@contextmanager
def bench(repeats: int | None = None) -> Iterator[Bench]:
    # Inside the user's cache, since entries are moved into place.
    (cache_root() / "benchmarks").mkdir(parents=True, exist_ok=True)
    place = Bench(Path(tempfile.mkdtemp(dir=cache_root() / "benchmarks")), repeats)
    place.cache.mkdir()
    for kind in _READY:
        (cache_root() / kind).mkdir(exist_ok=True)
        (place.cache / kind).symlink_to(cache_root() / kind)
    try:
        yield place
    finally:
        remove_tree(place.folder)
