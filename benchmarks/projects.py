"""How many of 30 strangers' projects reach their own tests' results by `lab run .`.

`python -m benchmarks.projects FOLDER` keeps the projects in FOLDER, with `runs` and `results` beside them,
and goes on from what is there.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import DATA, Bench
from lab.execute.options import Options
from lab.execute.session import Session
from lab.sources import trees
from lab.sources.fetch import Fetcher
from lab.sources.model import Source
from lab.sources.pypi import find_on_pypi

TARGETS = ("x86_64", "aarch64/sve256")
PROJECTS = {
    (one.get("debian") or one["pypi"]).partition("=")[0]: one
    for one in yaml.safe_load((DATA / "projects.yaml").read_text())
}
_GOAL = 27


def measure(bench: Bench) -> Iterator[str]:
    for name in PROJECTS:
        for target in TARGETS:
            run(bench.folder, name, target)
    return table(bench.folder, TARGETS)


def run(folder: Path, name: str, target: str, seconds: float | None = None) -> dict[str, Any]:
    """Run one project on one target for at most `seconds`, and store what came of it."""
    project, stored = folder / name, _stored(folder, name, target)
    if not project.exists():
        unpack(PROJECTS[name], project)
    out, added = folder / "runs" / stored.parent.name / name, PROJECTS[name].get("options", "").split()
    shutil.rmtree(out, ignore_errors=True)
    for parent in (stored.parent, out.parent):
        parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "lab", "run", ".", "--target", target, "--out", str(out), *added]
    command += ["--jobs", "1"]
    env, before = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}, _cpu_seconds()
    with (
        out.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, cwd=project, env=env, stdout=log, stderr=log) as child,
    ):
        try:
            child.wait(seconds)
        except subprocess.TimeoutExpired:
            child.terminate()
    results = json.loads(file.read_text()) if (file := out / "results.json").exists() else {}
    reached, summary = _outcome(results)
    result = {"reached": reached, "summary": summary, "cpu_seconds": round(_cpu_seconds() - before)}
    cases = (case for check in results.get("checks", ()) for case in check.get("cases", ()))
    failed = [case["name"] for case in cases if case["outcome"] == "failed"]
    stored.write_text(
        json.dumps(
            result
            | {
                "kind": results.get("scenario", {})
                .get("description", "")
                .removeprefix("Built with ")
                .rstrip("."),
                "failed": failed[:50],
            }
        )
    )
    return result


def table(folder: Path, targets: Sequence[str]) -> Iterator[str]:
    """Yield a table of the stored results."""
    yield f"| project | kind | added | {' | '.join(targets)} |"
    yield "| --- " * (3 + len(targets)) + "|"
    reached = Counter[str]()
    for name, project in PROJECTS.items():
        files = {target: _stored(folder, name, target) for target in targets}
        results = {target: json.loads(file.read_text()) for target, file in files.items() if file.exists()}
        reached.update(target for target, result in results.items() if result["reached"])
        reached["all"] += all(target in results and results[target]["reached"] for target in targets)
        cells = (results[target]["summary"] if target in results else "not run" for target in targets)
        release = (project.get("debian") or project["pypi"]).replace("=", " ")
        kind = next((result["kind"] for result in results.values()), "")
        added = ", ".join(project.get("options", "").split()[1::2])
        yield f"| {release} | {kind} | {added} | {' | '.join(cells)} |"
    each = ", ".join(f"{reached[target]} on {target}" for target in targets)
    yield f"\n{reached['all']} of {len(PROJECTS)} reached their tests' results ({each}); the goal is {_GOAL}."


def unpack(project: dict[str, str], folder: Path) -> None:
    with Session(Options()) as session:
        if "debian" in project:
            source = Source(debian=project["debian"])
        else:
            name, version = project["pypi"].split("=")
            url, sha256 = find_on_pypi(name, f"{name}-{version}.tar.gz", session.inputs)
            source = Source(url=url, sha256=sha256)
        pinned = Fetcher(session.inputs, session.progress).pin("project", source, folder)
        tree, partial = trees.layer("project", pinned, session.inputs), folder.with_name(f".{folder.name}")
        shutil.copytree(tree / "project", partial, symlinks=True, dirs_exist_ok=True).rename(folder)


def _stored(folder: Path, name: str, target: str) -> Path:
    return folder / "results" / target.replace("/", "-") / f"{name}.json"


def _outcome(results: dict[str, Any]) -> tuple[bool, str]:
    """Return whether the tests ran to their end with no lab error, and a few words on how it went."""
    if results.get("result") == "interrupted":
        built = any(build["outcome"] == "passed" for build in results["builds"])
        return False, "built; its tests were stopped for time" if built else "its build was stopped for time"
    for build in results.get("builds", ()):
        if build["outcome"] != "passed":
            return False, f"build {build['outcome']}: {build['reason']}"
    for check in results.get("checks", ()):
        counts = Counter(case["outcome"] for case in check.get("cases", ()))
        ran = counts["passed"] or counts["failed"]
        if not ran or check["outcome"] not in ("passed", "failed") or check["metrics"].get("not_run"):
            return False, f"{check['outcome']}: {check['reason']}"
        return True, ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    return False, "no tests were found" if results.get("builds") else "nothing was built"


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.projects", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all by default")
    parser.add_argument("--target", action="append", help=f"{' and '.join(TARGETS)} by default")
    parser.add_argument("--minutes", type=float, help="stop a run that takes longer")
    parser.add_argument("--again", action="store_true", help="replace the stored results")
    given = parser.parse_intermixed_args()
    if unknown := set(given.names) - set(PROJECTS):
        parser.error(f"no project is called {', '.join(unknown)}")
    folder, targets = given.folder.absolute(), given.target or TARGETS
    for name in given.names or PROJECTS:
        for target in targets:
            if given.again or not _stored(folder, name, target).exists():
                print(
                    name,
                    target,
                    run(folder, name, target, given.minutes and 60 * given.minutes),
                    file=sys.stderr,
                )
    print(*table(folder, targets), sep="\n")


if __name__ == "__main__":
    main()
