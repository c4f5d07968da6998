"""The lab itself on an aarch64 kernel in a VM, with the Python and images that `--host` sends there."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from uv import find_uv_bin

from lab.execute.workshop import Options, Workshop
from lab.hosts import portable
from lab.runtimes.job import Job, Mount
from lab.runtimes.vm import launched
from lab.targets.table import known_targets
from tests.conftest import ROOT

SCRIPT = """
export LAB_CACHE=/cache HOME=/out
python=/python/bin/lab-python
$python /code relay /cache < /dev/null
cp -r /kit "/cache/tools/$KIT"
$python -c '
import pathlib, sys
sys.path.insert(0, "/code")
import lab.hosts.remote.worker
from lab.cache import seals
for entry in pathlib.Path("/cache/images").iterdir(): seals.note_place(entry)
for entry in pathlib.Path("/cache/tools").iterdir(): seals.seal(entry)'
$python /installed run /project/scenario.yaml --out /out/run
"""


def install_for_arm(folder):
    options = ["--python-platform=aarch64-manylinux_2_28", "--python-version=3.13", "--only-binary=:all:"]
    options += [f"--python={sys.executable}", "--no-binary=archlab", "--link-mode=copy", f"--target={folder}"]
    command = [find_uv_bin(), "pip", "install", "--quiet", *options, "--constraints=requirements.lock", "."]
    subprocess.run(command, cwd=ROOT, check=True)
    shutil.copy(ROOT / "lab/__main__.py", folder)
    return folder


def lend(entries, cache):
    """Mounts that put these images in the VM's cache, since copying them would take many minutes."""
    (cache / "tools").mkdir(parents=True)
    for entry in entries:
        (there := cache / "images" / entry.name / "root").mkdir(parents=True)
        for file in filter(lambda path: path.is_file(), entry.iterdir()):
            shutil.copy(file, there.parent)
        (there.parent / ".whiteouts").write_text('{"deleted": [], "opaque": []}')
        yield Mount(f"/cache/images/{entry.name}/root", (entry / "root",))


@pytest.mark.heavy
def test_the_lab_runs_on_an_aarch64_machine(tmp_path):
    out, cache, printed = tmp_path / "out", tmp_path / "cache", bytearray()
    out.mkdir()
    with Workshop(Options(runtime="vm")) as shop:
        images = shop.images.for_machine("aarch64")
        folders = {
            "/python": portable.python_for("aarch64", shop),
            "/code": portable.code(shop),
            "/kit": images.kit(),
            "/installed": install_for_arm(tmp_path / "installed"),
            "/project": ROOT / "tests/data/arm-machine",
        }
        job = Job(
            script=SCRIPT,
            root=Mount("/", images.tools().layers),
            mounts=(
                *(Mount(place, (folder,)) for place, folder in folders.items()),
                Mount("/out", changes=out),
                Mount("/cache", changes=cache),
                *lend(images.tools("x86_64").entries, cache),
            ),
            env={"PATH": "/usr/bin", "KIT": images.kit().name},
        )
        target = replace(known_targets()["aarch64/neoverse-n1"], cpus=2)
        with launched(shop.runtimes.for_target(target).booted(target), job, shop.cache) as launch:
            exit = launch.run(printed.extend, None)
    print(printed.decode())
    results = json.loads((out / "run/results.json").read_text())
    assert (exit.status, results["host"]["arch"]) == (1, "aarch64")
    assert [target["emulated"] for target in results["targets"].values()] == [False, True, True]
    native = next(iter(results["targets"]))
    failed = {(c["name"], c["target"]): c["reason"] for c in results["checks"] if c["outcome"] != "passed"}
    assert [c["outcome"] for c in results["checks"] if c["target"] == native] == ["passed", "passed"]
    assert set(failed) == {("sum", "x86_64/v2"), ("portable", "x86_64/v2"), ("portable", "x86_64/v3")}
    assert "SIGILL" in failed["sum", "x86_64/v2"]
    assert failed["portable", "x86_64/v3"] == "avx2 beyond x86-64-v2, in main"
