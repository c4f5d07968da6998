"""How many of 40 strangers' recipes get a verdict on aarch64 with no edit.

`python -m benchmarks.recipes FOLDER [NAME...]` keeps each run and its row in FOLDER, and goes on from there.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import DATA, Bench

TARGETS = ("aarch64/neoverse-n1",)
_LISTS = yaml.safe_load((DATA / "recipes.yaml").read_text())
RECIPES = {"easybuild": _LISTS["easybuild"], "debian": [f"debian:{name}" for name in _LISTS["debian"]]}
_GOAL = 18


def measure(bench: Bench) -> Iterator[str]:
    for name in (name for names in RECIPES.values() for name in names):
        run(bench.folder, name)
    return table(bench.folder)


def run(folder: Path, name: str, *options: str) -> dict[str, Any]:
    """Run one recipe on the targets, and store its row."""
    shutil.rmtree(out := folder / name, ignore_errors=True)
    command = [sys.executable, "-m", "lab", "run", name, "--target", ",".join(TARGETS), "--out", str(out)]
    env, before = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}, _cpu_seconds()
    with (folder / f"{name}.log").open("w") as log:
        done = subprocess.run([*command, *options], env=env, stdout=log, stderr=log, check=False)
    results = json.loads(file.read_text()) if (file := out / "results.json").exists() else {}
    said = (folder / f"{name}.log").read_text()
    row = {
        "status": done.returncode,
        "outcomes": [_outcome(results, target) for target in TARGETS],
        "cpu_seconds": round(_cpu_seconds() - before),
        "made_image": " install " in said,
        "untested": "runs no test suite" in said or "No test ran" in said,
    }
    if done.returncode != 130:
        (folder / f"{name}.json").write_text(json.dumps(row))
    return row


def _outcome(results: dict[str, Any], target: str) -> str:
    records = [
        one for part in ("builds", "checks") for one in results.get(part, ()) if one["target"] == target
    ]
    if not records:
        return "error"
    worst = next((one for one in records if one["outcome"] != "passed"), records[0])
    return worst["outcome"] + (f" ({worst['step']})" if worst.get("step") else "")


def table(folder: Path) -> Iterator[str]:
    """Yield a table of the stored rows. Whether a failure is true is for its reader to find out."""
    for kind, names in RECIPES.items():
        files = {name: folder / f"{name}.json" for name in names}
        rows = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
        yield f"| recipe | {' | '.join(TARGETS)} | has tests | CPU time |"
        yield "| --- " * (3 + len(TARGETS)) + "|"
        for name, row in rows.items():
            cost = f"{row['cpu_seconds']} s" + (", with packages" if row["made_image"] else "")
            tests = "" if row["status"] else "no" if row["untested"] else "yes"
            yield f"| {' | '.join([name.removeprefix('debian:'), *row['outcomes'], tests, cost])} |"
        judged = sum(
            all(one.startswith(("passed", "failed")) for one in row["outcomes"]) for row in rows.values()
        )
        yield f"{kind}: {len(rows)} of {len(names)} were run, and {judged} got a verdict; the goal is {_GOAL}"


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recipes", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the starts of the names to run, in order; all by default")
    parser.add_argument("--jobs", help="as for lab run")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    every = [name for names in RECIPES.values() for name in names]
    for name in (name for start in given.names or [""] for name in every if name.startswith(start)):
        if not (given.folder / f"{name}.json").exists():
            jobs = ("--jobs", given.jobs) if given.jobs else ()
            print(name, run(given.folder.absolute(), name, *jobs), flush=True)
    print(*table(given.folder), sep="\n")
