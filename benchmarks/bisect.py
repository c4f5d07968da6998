"""Find one commit among 64 of SLEEF, against `git bisect run` with a clean cross build at each step."""

import json
import math
import random
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import yaml

from benchmarks.measure import Bench, Pair
from benchmarks.sleef import prepare
from lab import api
from lab.execute.options import Options
from lab.execute.session import Session
from lab.execute.tools import input_mounts
from lab.execute.view import writable
from lab.runtimes.job import Job, Mount
from lab.sources import trees
from lab.sources.fetch import Fetcher
from lab.system import process

Times = tuple[float, float]
"""Wall time and CPU time."""

COMMITS = 64
_COMMENTS = dict.fromkeys((".c", ".h", ".cpp", ".hpp", ".cu"), "/* {} */")
_COMMENTS |= dict.fromkeys((".txt", ".cmake", ".yml"), "# {}") | {".xhtml": "<!-- {} -->"}
# A coefficient of expf, in one of the two files that take most of the build's time.
_FAULT = ("src/libm/sleefsimdsp.c", "0.166666671633720397949219", "0.166676671633720397949219")
_SPARED = {"edits outside the library": ("src/libm/", "src/arch/", "src/common/"), "edits anywhere": ()}


def make_history(folder: Path, seed: int, spared: tuple[str, ...]) -> str:
    """Commit edits to random files outside the `spared` folders, and return the one with the fault."""

    def git(*words: str) -> str:
        return process.run(
            ["git", "-c", "user.name=lab", "-c", "user.email=lab@invalid", *words], cwd=folder
        ).text

    rng = random.Random(seed)
    files = sorted(path for path in folder.rglob("*") if path.suffix in _COMMENTS and path.is_file())
    files = [path for path in files if not str(path.relative_to(folder)).startswith(spared)]
    faulty = rng.randint(1, COMMITS)
    for words in (("init", "-q"), ("add", "-Af"), ("commit", "-qm", "Start"), ("tag", "start")):
        git(*words)
    for number in range(1, COMMITS + 1):
        path = folder / _FAULT[0] if number == faulty else rng.choice(files)
        text = path.read_text(errors="surrogateescape")
        text = text.replace(*_FAULT[1:]) if number == faulty else text
        path.write_text(f"{text}\n{_COMMENTS[path.suffix].format(number)}\n", errors="surrogateescape")
        git("commit", "-qam", f"Edit {path.name}")
    return git("rev-parse", f"HEAD~{COMMITS - faulty}")


def _timed(work: Callable[[], object]) -> Times:
    def now() -> Times:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), used.ru_utime + used.ru_stime

    began = now()
    work()
    ended = now()
    return ended[0] - began[0], ended[1] - began[1]


def _step_of_git(sleef: Path, own: Path) -> None:
    said = bytearray()
    with Session(Options()) as session, session.cache.scratch() as scratch:
        job = Job(
            script=". /lab/in/own/git-bisect-step.sh",
            root=Mount("/", session.images.tools("aarch64").layers),
            mounts=(*writable({}, scratch), *input_mounts({"sleef": sleef, "own": own})),
            env={"PATH": "/usr/bin"},
        )
        if not session.runtimes.main.run(job, said.extend).ok:
            raise SystemExit(said.decode()[-3000:])


def _run(bench: Bench, scenario: Path, history: Path, *options: str, expect: int = 0) -> None:
    document = yaml.safe_load(scenario.read_text())
    document["sources"] = {
        "sleef": {"git": str(history), "ref": "start"},
        "own": {"path": str(scenario.parent)},
    }
    document["change"] = {"sources": {"sleef": {"git": str(history)}}}
    file = bench.write("history.yaml", json.dumps(document))
    bench.lab("run", file, "--target", "sve256", "--out", "run", *options, expect=expect)


def _search(bench: Bench, out: Path, culprit: str) -> tuple[int, Times]:
    """Return the count of builds and the times of a search from the last run."""
    times = _timed(lambda: bench.lab("bisect", "run", "--out", out))
    found = json.loads((out / "bisect.json").read_text())
    if [one["name"] for one in found["culprits"]] != [culprit]:
        raise SystemExit(bench.said.read_text())
    return found["builds"], times


def measure(bench: Bench) -> Iterator[str]:
    scenario, steps = prepare(bench), math.ceil(math.log2(COMMITS))
    with Session(Options()) as session:
        source = api.validate(scenario).sources["sleef"]
        pinned = Fetcher(session.inputs, session.progress).pin("sleef", source, Path())
        sleef = shutil.copytree(
            trees.layer("sleef", pinned, session.inputs) / "sleef", bench.folder / "release"
        )
    for seed in range(bench.repeats or 1):
        bench.forget("builds", "ccache", "sources", "runs")
        # Its builds are clean, so each step takes as long, whatever the commits edit.
        by_git = [steps * one for one in _timed(partial(_step_of_git, sleef, scenario.parent))]
        clean = None
        for name, spared in _SPARED.items():
            history = shutil.copytree(sleef, bench.folder / f"history{seed}-{len(spared)}")
            culprit = make_history(history, seed, spared)
            clean = clean or _timed(partial(_run, bench, scenario, history, "--side", "base"))
            _run(bench, scenario, history, expect=1)
            builds, search = _search(bench, history.with_suffix(".bisect"), culprit)
            yield f"{name}: {builds} builds; goal {steps + 4} {'met' if builds <= steps + 4 else 'MISSED'}"
            for clock, ours, git, one in zip(("wall", "CPU"), search, by_git, clean, strict=True):
                yield f"{name}, {clock} time: {Pair([ours], [one]).within('lab', 'a clean build', 3)}"
                yield f"{name}, {clock} time: {Pair([ours], [git]).faster('lab', 'git bisect run', 5)}"
