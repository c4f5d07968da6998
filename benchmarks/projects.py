"""How many of 30 strangers' projects reach their own tests' results by `lab run .`.

`python -m benchmarks.projects FOLDER [NAME...] [-- OPTION...]` keeps the projects and their runs in FOLDER.
"""

import html
import json
import os
import re
import resource
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import httpx
import yaml

from benchmarks.measure import DATA, Bench
from lab.config.mirrors import download_environment
from lab.execute.options import Options
from lab.execute.session import Session
from lab.projects.registry import kinds_in
from lab.sources import trees
from lab.sources.fetch import Fetcher
from lab.sources.model import Source

TARGETS = ("x86_64", "aarch64/neoverse-n1", "aarch64/sve256")
PROJECTS = {
    (one.get("debian") or one["pypi"]).partition("=")[0]: one
    for one in yaml.safe_load((DATA / "projects.yaml").read_text())
}


def measure(bench: Bench) -> Iterator[str]:
    return table(bench.folder, list(PROJECTS), [])


def table(folder: Path, names: Sequence[str], options: Sequence[str]) -> Iterator[str]:
    """Run each project, and yield its row of the table in docs/projects.md."""
    reached = 0
    for name in names:
        project, run, added = folder / name, folder / f"{name}.run", PROJECTS[name].get("options", "")
        if not project.exists():
            unpack(PROJECTS[name], project)
        chosen = options or ["--target", ",".join(TARGETS)]
        command = [sys.executable, "-m", "lab", "run", ".", "--out", run, *added.split(), *chosen]
        env, before = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}, _cpu_seconds()
        shutil.rmtree(run, ignore_errors=True)
        with (folder / f"{name}.log").open("w") as log:
            subprocess.run(command, cwd=project, env=env, stdout=log, stderr=log, check=False)
        stored = run / "results.json"
        checks = json.loads(stored.read_text())["checks"] if stored.exists() else []
        reached += bool(checks) and all(map(_has_results, checks))
        kind = next((kind.name for kind in kinds_in(project)), "none")
        cells = [name, kind, added, *map(_summary, checks), f"{_cpu_seconds() - before:.0f} s"]
        yield f"| {' | '.join(cells)} |"
    yield f"{reached} of {len(names)} reached their tests' results on every target; the goal is 27 of 30"


def unpack(project: dict[str, str], folder: Path) -> None:
    source = Source(debian=project["debian"]) if "debian" in project else Source(url=_sdist(project["pypi"]))
    with Session(Options()) as session:
        pinned = Fetcher(session.inputs, session.progress).pin("project", source, folder)
        shutil.copytree(trees.layer("project", pinned, session.inputs) / "project", folder, symlinks=True)


def _sdist(release: str) -> str:
    name, version = release.split("=")
    page = f"{download_environment().get('PIP_INDEX_URL', 'https://pypi.org/simple').rstrip('/')}/{name}/"
    links = re.findall(r'href="([^"#]+)', httpx.get(page, follow_redirects=True, timeout=60).text)
    return urljoin(page, html.unescape(next(link for link in links if link.endswith(f"-{version}.tar.gz"))))


def _has_results(check: dict[str, Any]) -> bool:
    ran = any(case["outcome"] in ("passed", "failed") for case in check.get("cases", ()))
    return ran and check["outcome"] in ("passed", "failed")


def _summary(check: dict[str, Any]) -> str:
    counts = Counter(case["outcome"] for case in check.get("cases", ()))
    listed = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    return listed if _has_results(check) else f"{check['outcome']}: {check['reason']}"


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


if __name__ == "__main__":
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    for row in table(Path(words[0]).absolute(), words[1:end] or list(PROJECTS), words[end + 1 :]):
        print(row, flush=True)
