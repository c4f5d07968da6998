"""Build SLEEF and check it at five SVE lengths, against a hand-written script with the same compiler."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DATA, Bench
from lab import api
from lab.execute.options import Options
from lab.execute.session import Session
from lab.execute.tools import input_mounts
from lab.execute.view import writable
from lab.runtimes.job import Job, Mount
from lab.sources.fetch import Fetcher


def prepare(bench: Bench, more: str = "") -> Path:
    """The scenario, with `more` keys, and with its image made."""
    folder = shutil.copytree(DATA / "sleef", bench.folder / f"sleef{len(more)}")
    (folder / "scenario.yaml").write_text((folder / "scenario.yaml").read_text() + more)
    bench.lab("run", bench.write("warm.yaml", f"targets: sve128\nchecks: {{name: a, run: 'true'}}\n{more}"))
    return folder / "scenario.yaml"


def from_nothing(bench: Bench, scenario: Path) -> float:
    bench.forget("builds", "ccache", "sources")
    return bench.lab("run", scenario).seconds


def measure(bench: Bench) -> Iterator[str]:
    scenario = prepare(bench)
    with Session(Options()) as session:
        source = Fetcher(session.inputs, session.progress).pin(
            "sleef", api.validate(scenario).sources["sleef"], Path()
        )
        inputs = input_mounts(
            {"archive": session.inputs.verified(source.sha256).parent, "own": scenario.parent}
        )
        image = Mount("/", session.images.tools("aarch64").layers)

        def by_hand() -> float:
            said = bytearray()
            with session.cache.scratch() as scratch:
                mounts = (*writable({}, scratch), *inputs)
                job = Job(
                    script=". /lab/in/own/by-hand.sh", root=image, mounts=mounts, env={"PATH": "/usr/bin"}
                )
                began = time.perf_counter()
                if not session.runtimes.main.run(job, said.extend).ok:
                    raise SystemExit(said.decode()[-3000:])
                return time.perf_counter() - began

        pair = bench.interleave(lambda: from_nothing(bench, scenario), by_hand, 3)
    yield pair.within("lab", "by hand", 1.05)
