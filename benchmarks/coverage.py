"""What `coverage` adds to a run's processor time, and whether it agrees with gcov on real code."""

import difflib
import json
import resource
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DATA, Bench
from benchmarks.projects import PROJECTS, unpack
from lab.system.files import remove_tree

_GOAL = 1.2
# Each is a file, a piece of it, and what takes that piece's place with the same effect.
EDITS = {
    "libcerf": ("lib/erfcx.c", "return erfcx_y100(400/(4+x));", "return erfcx_y100(400/(x+4));"),
    "libb2": ("src/blake2b.c", "if ( ( !outlen ) ||", "if ( ( outlen == 0 ) ||"),
}
WORK = (
    "libcerf --patch libcerf.patch --target x86_64",
    "libb2 --patch libb2.patch --target x86_64",
    "debian:libcerf=2.4-2 --patch libcerf.patch --target x86_64",
    "sleef-expfrexp --target aarch64/neoverse-n1 --target aarch64/sve256",
)


def measure(bench: Bench) -> Iterator[str]:
    yield from against_gcov(bench)
    for name in EDITS:
        prepare(bench, name)
    for work in WORK:
        yield cost(bench, work)


def prepare(bench: Bench, name: str) -> None:
    """Unpack a project, and write a patch of one line for it."""
    file, old, new = EDITS[name]
    unpack(PROJECTS[name], bench.folder / name)
    text = (bench.folder / name / file).read_text()
    sides = (one.splitlines(keepends=True) for one in (text, text.replace(old, new, 1)))
    bench.write(f"{name}.patch", "".join(difflib.unified_diff(*sides, f"a/{file}", f"b/{file}")))


def cost(bench: Bench, work: str) -> str:
    """Run `work` from an empty cache of builds, without coverage and with it."""

    def seconds(instrument: str) -> float:
        remove_tree(bench.folder / "run")
        bench.forget("builds", "ccache")
        before = _processor_seconds()
        bench.lab("run", *work.split(), "--instrument", instrument, "--jobs", "1", "--out", "run")
        return _processor_seconds() - before

    seconds("none")  # It fetches the sources, and makes the images and the survey.
    clean, covered = seconds("none"), seconds("coverage")
    ran = sum(
        bool(line["ran"]) for line in json.loads((bench.folder / "run/results.json").read_text())["coverage"]
    )
    found, ratio = f"{ran} changed lines ran", covered / clean
    times = f"{clean:.3g} s, and {covered:.3g} s with coverage: {ratio:.2f} times"
    return f"{work}: {found}. {times}; goal {_GOAL} {'met' if ratio <= _GOAL else 'MISSED'}"


def against_gcov(bench: Bench) -> Iterator[str]:
    bench.lab("run", DATA / "instruments/gcov.yaml", "--out", run := bench.folder / "gcov")
    (reports,) = run.glob("out/checks/tests/*/gcov.json")
    counted: Counter[tuple[str, int]] = Counter()
    for report in map(json.loads, reports.read_text().splitlines()):
        for file in report["files"]:
            for line in file["lines"]:
                counted[Path(file["file"]).name, line["line_number"]] += line["count"]
    answers: dict[tuple[bool, bool], list[str]] = {}
    for line in json.loads((run / "results.json").read_text())["coverage"]:
        if (place := (Path(line["file"]).name, line["line"])) in counted:
            answer = bool(line["ran"]), counted[place] > 0
            answers.setdefault(answer, []).append(f"{place[0]}:{place[1]}")
    for (ours, theirs), places in sorted(answers.items()):
        gcov = "agrees" if ours == theirs else f"differs: {' '.join(places)}"
        yield f"{len(places)} lines {'ran' if ours else 'did not run'}, and gcov {gcov}"


def _processor_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
