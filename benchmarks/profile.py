"""What counting instructions costs, and how well the counts agree with real times."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.cpus import PYTHON
from benchmarks.measure import DATA, Bench
from benchmarks.projects import PROJECTS, unpack

_NO_CHANGE = 1.1


def measure(bench: Bench) -> Iterator[str]:
    yield from _agreement(bench)
    unpack(PROJECTS["libdeflate"], bench.folder / "libdeflate")
    bench.write("python.yaml", PYTHON)

    def checks(project: str, instrument: str) -> float:
        bench.lab(
            "run", project, "--target=neoverse-n1", f"--instrument={instrument}", "--jobs=1", "--out=run"
        )
        return sum(float(check["seconds"]) for check in bench.checks())

    for project in ("libdeflate", "python.yaml"):
        checks(project, "profile")
        pair = bench.interleave(partial(checks, project, "profile"), partial(checks, project, "none"), 5)
        yield pair.within(f"{project} with the profile", "without", 1.15)


def _agreement(bench: Bench) -> Iterator[str]:
    bench.lab("run", DATA / "profile.yaml", "--out", "run")
    ratios: dict[str, dict[str, float]] = {}
    for check in (check for check in bench.checks() if check["axes"]["CHANGE"] != "none"):
        ratios.setdefault("{LIBRARY} {CHANGE}".format_map(check["axes"]), {}).update(check["metrics"])
    pairs = {name: (one["instruction_ratio"], one["ratio"]) for name, one in sorted(ratios.items())}
    yield from (
        f"{name}: {work:.2f} times the work, {time:.2f} times the time"
        for name, (work, time) in pairs.items()
    )
    errors = [max(work / time, time / work) for work, time in pairs.values()]
    yield f"the ratios differ {median(errors):.2f} times in the median, and {max(errors):.2f} at most"
    told = [(work, time) for work, time in pairs.values() if max(work, 1 / work) >= 1.5]
    right = sum(time > _NO_CHANGE if work > 1 else time < 1 / _NO_CHANGE for work, time in told)
    yield f"{len(told)} change the work 1.5 times or more, and {right} of those the time by a tenth, that way"
    missed = sum(max(time, 1 / time) >= 1.5 > max(work, 1 / work) for work, time in pairs.values())
    yield f"{missed} change the time 1.5 times or more, and not the work"
