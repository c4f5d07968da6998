"""Plant faults in real projects, and set the verdicts of `lab run .` against the projects' own commands.

`python -m benchmarks.faults FOLDER` keeps the projects and each trial's result in FOLDER, and goes on from
what is there.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import DATA, Bench
from benchmarks.projects import unpack
from lab.results.verdict import BROKEN

PROJECTS = yaml.safe_load((DATA / "faults.yaml").read_text())
TARGETS = {"x86_64": "x86_64", "aarch64/neoverse-n1": "aarch64"}
"""With their architectures."""
_STATEMENTS = {
    "syntax error": "this is not C;",
    "wrong result": "return {value};",
    "crash": "*(volatile int *)8 = 0;",
    "hang": '{{ extern int lab_pause(void) __asm__("pause"); for (;;) lab_pause(); }}',
}
FAULTS = tuple(f"{kind}{where}" for kind in (*_STATEMENTS, "lost test") for where in ("", " on aarch64"))
HARMLESS = ("comment", "statement with no effect", "new document")
_FUNCTION = re.compile(
    r"(?ms)^(?!\s|#|/|typedef)([^;{}#=]*?\w\([^;{}#=]*\))"  # its head,
    r"\s*(?:/\*(?:(?!\*/).)*\*/\s*)?"  # perhaps a comment,
    r"\{[ \t]*\n(.*?)^\}"  # and its body
)
_CONDITIONS = {
    "CMakeLists.txt": ("TRUE", "CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64"),
    "meson.build": ("true", "host_machine.cpu_family() == 'aarch64'"),
    "Makefile": ("true", "[ `uname -m` = aarch64 ]"),
    "Makefile.am": ("true", "[ `uname -m` = aarch64 ]"),
}
_PYTHONS_CONDITIONS = ("True", "__import__('platform').machine() == 'aarch64'")


@dataclass(frozen=True)
class Trial:
    """One change, and the architectures on which the oracle and the lab saw it break something."""

    project: str
    change: str
    oracle: list[str]
    lab: list[str]
    status: int

    @property
    def is_right(self) -> bool:
        return self.lab == self.oracle and self.status == int(bool(self.oracle))


def measure(bench: Bench) -> Iterator[str]:
    return table([one for name in PROJECTS for one in trials(bench.folder, name, (*FAULTS, *HARMLESS))])


def trials(folder: Path, name: str, changes: Sequence[str], seed: int = 1) -> Iterator[Trial]:
    place = folder / name
    tree = place / "project"
    if not tree.exists():
        place.mkdir(parents=True, exist_ok=True)
        unpack(PROJECTS[name]["source"], tree)
        for words in (("init", "-qb", "main"), ("add", "-fA"), ("commit", "-qm", "As released")):
            _git(tree, *words)
    unchanged = None
    for change in changes:
        stored = place / f"{change}, seed {seed}.json"
        if not stored.exists():
            _restore(tree)
            unchanged = unchanged or _oracle(place, name)
            if not all(unchanged.values()):
                raise RuntimeError(f"{name} passes no test that `counts` sees; see {place / 'oracle'}")
            plant(tree, name, change, random.Random(f"{name} {change} {seed}"))
            counts = _oracle(place, name)
            seen = [arch for arch, count in counts.items() if count is None or count < (unchanged[arch] or 0)]
            trial = Trial(name, change, sorted(seen), *_verdict(place, stored.stem))
            stored.write_text(json.dumps(asdict(trial)))
        yield Trial(**json.loads(stored.read_text()))


def plant(tree: Path, name: str, change: str, chance: random.Random) -> None:
    kind, on_arm = change.removesuffix(" on aarch64"), change.endswith(" on aarch64")
    if kind == "new document":
        (tree / "NOTES.md").write_text("Nothing reads this.\n")
    elif kind == "lost test":
        _lose_test(tree, PROJECTS[name]["lose"], on_arm)
    else:
        files = sorted(file for pattern in PROJECTS[name]["code"] for file in tree.glob(pattern))
        functions = [(file, found) for file in files for found in _FUNCTION.finditer(file.read_text())]
        file, found = chance.choice(functions)
        is_void = re.search(r"\bvoid\)?\s+\w+\s*\(", found[1])
        added = {"comment": "/* Harmless. */", "statement with no effect": "(void)0;"}.get(kind)
        added = added or _STATEMENTS[kind].format(value="" if is_void else "0")
        added = f"#ifdef __aarch64__\n{added}\n#endif" if on_arm else added
        # The old body gets a block of its own, since C89 wants declarations first.
        text = file.read_text()
        file.write_text(f"{text[: found.start(2)]}{added}\n{{\n{found[2]}}}\n{text[found.end(2) :]}")


def _lose_test(tree: Path, lose: dict[str, Any], on_arm: bool) -> None:
    file = tree / lose["file"]
    condition = _CONDITIONS.get(file.name, _PYTHONS_CONDITIONS)[on_arm]
    lines = file.read_text().splitlines()
    at = lose.get("line", len(lines))
    before, after = (
        [lose[key].replace("WHEN", condition)] if key in lose else [] for key in ("before", "after")
    )
    file.write_text("\n".join([*lines[: at - 1], *before, lines[at - 1], *after, *lines[at:], ""]))


def _oracle(place: Path, name: str) -> dict[str, int | None]:
    """Return how many tests the project's own commands run on each architecture, or None where they fail."""
    project = PROJECTS[name]
    scenario = {
        "sources": {"project": {"path": "project"}},
        "build_mode": "hybrid",
        "targets": list(TARGETS),
        "unexport": ["SRC", "BUILD", "OUT", "PREFIX", "JOBS"],
        "build": ["cp -a $SRC/project/. .", project["build"]],
        "checks": [{"name": "own", "run": project["test"], "timeout": "3m"}],
    }
    scenario |= {key: project[key] for key in ("packages", "pip") if key in project}
    (place / "oracle.yaml").write_text(yaml.safe_dump(scenario))
    counts: dict[str, int | None] = {}
    for check in _lab(place, "oracle", "oracle.yaml")[1]["checks"]:
        log = (place / "oracle" / check["log"]).read_text(errors="replace") if check["log"] else ""
        if check["outcome"] == "error":
            raise RuntimeError(f"{name}: {check['reason']}")
        count = len(re.findall(project["counts"], log))
        counts[TARGETS[check["target"]]] = count if check["outcome"] == "passed" else None
    return counts


def _verdict(place: Path, out: str) -> tuple[list[str], int]:
    options = ("--base", "main", "--target", ",".join(TARGETS), "--instrument", "none")
    status, results = _lab(place, out, "project", *options)
    broken = [one for one in (*results["builds"], *results["checks"]) if one["verdict"] in BROKEN]
    return sorted({one.get("arch") or TARGETS[one["target"]] for one in broken}), status


def _lab(place: Path, out: str, *arguments: str) -> tuple[int, dict[str, Any]]:
    shutil.rmtree(place / out, ignore_errors=True)
    command = [sys.executable, "-m", "lab", "run", *arguments, "--out", out]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with (place / f"{out}.log").open("w") as log:
        status = subprocess.run(command, cwd=place, env=env, stdout=log, stderr=log, check=False).returncode
    return status, json.loads((place / out / "results.json").read_text())


def _git(tree: Path, *words: str) -> None:
    subprocess.run(
        ["git", "-c", "user.name=lab", "-c", "user.email=lab@localhost", *words], cwd=tree, check=True
    )


def _restore(tree: Path) -> None:
    _git(tree, "checkout", "-q", ".")
    _git(tree, "clean", "-qfdx")


def table(done: Sequence[Trial]) -> Iterator[str]:
    """Yield the table of README.md, and then each wrong verdict."""
    yield "| change | trials | the oracle saw | the lab agrees |"
    yield "| --- | --- | --- | --- |"
    rows = [("harmless" if one.change in HARMLESS else one.change, one) for one in done]
    for change, count in Counter(change for change, _ in rows).items():
        own = [one for other, one in rows if other == change]
        yield f"| {change} | {count} | {sum(bool(o.oracle) for o in own)} | {sum(o.is_right for o in own)} |"
    yield from (f"wrong: {one}" for one in done if not one.is_right)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all by default")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=1, metavar="N", help="projects to try side by side")
    given = parser.parse_intermixed_args()
    if unknown := set(given.names) - set(PROJECTS):
        parser.error(f"no project is called {', '.join(unknown)}")

    def of_project(name: str) -> list[Trial]:
        return list(trials(given.folder.absolute(), name, (*HARMLESS, *FAULTS), given.seed))

    with ThreadPoolExecutor(given.at_once) as pool:
        print(
            "\n".join(table([one for done in pool.map(of_project, given.names or PROJECTS) for one in done]))
        )


if __name__ == "__main__":
    main()
