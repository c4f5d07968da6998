"""Kills, crowds, and disks that fail: nothing is lost, and nothing is wrong afterwards."""

import json
import os
import random
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import diff, processes_naming, wait_until

SLOW = """
targets: x86_64
mounts: [gate]
checks:
  - {name: first, run: echo $RANDOM$RANDOM}
  - {name: waits, run: "until test -e /gate/open; do sleep 0.1; done; : MARK"}
  - {name: last, run: "true"}
"""


def start_slow(lab, mark, scenario=SLOW):
    (lab.folder / "gate").mkdir()
    lab.write("s.yaml", scenario.replace("MARK", mark))
    child = lab.start("run", "s.yaml", "--mount", "gate=gate", "--jobs", "1", "--out", "run")
    results = lab.folder / "run/results.json"
    wait_until(
        lambda: processes_naming(mark) and results.exists() and json.loads(results.read_text())["checks"]
    )
    return child


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_keeps_its_results_and_resumes(lab, number, status):
    mark = secrets.token_hex(8)
    with start_slow(lab, mark) as child:
        assert "another run" in lab("run", "--resume", "run", "--mount", "gate=gate").stderr
        child.send_signal(number)
        child.communicate()
    assert child.returncode == status
    wait_until(lambda: not processes_naming(mark))
    results = json.loads((lab.folder / "run/results.json").read_text())
    assert (results["result"], [check["name"] for check in results["checks"]]) == ("interrupted", ["first"])
    log = (lab.folder / "run" / results["checks"][0]["log"]).read_text()

    lab.write("gate/open", "")
    (lab.folder / "s.yaml").unlink()
    done = lab("run", "--resume", "run", "--mount", "gate=gate")
    done.folder = lab.folder / "run"
    assert (done.status, [check["name"] for check in done.checks()]) == (0, ["first", "waits", "last"]), done
    assert done.log(done.check("first")) == log


EVERY_STAGE = """
sources: {tiny: {url: "file://FOLDER/tiny.tar.gz"}}
change: {patches: {tiny: fix.patch}}
targets: [sve128, sve256]
build: ["$CC -c $SRC/tiny/tiny.c", $CC -o tiny tiny.o]
checks: {name: sum, run: ./tiny sum}
"""


def prepare(lab, extra=""):
    text = (lab.copy("tiny") / "tiny.c").read_text()
    lab.write("fix.patch", diff("tiny.c", text, text.replace("return lanes() == 8", "return 0")))
    subprocess.run(["tar", "czf", "tiny.tar.gz", "tiny"], cwd=lab.folder, check=True)
    lab.write("s.yaml", EVERY_STAGE.replace("FOLDER", str(lab.folder)) + extra)
    return lab


def essence(run):
    records = run.builds() + run.checks()
    return run.status, [
        [r.get(key) for key in ("name", "side", "outcome", "verdict", "signature", "contents")]
        for r in records
    ]


def unshare_images(lab):
    """Give the test its own folder of layers, which starts with links to the shared ones."""
    shared = (lab.cache / "images").resolve()
    (lab.cache / "images").unlink()
    (lab.cache / "images").mkdir()
    for entry in shared.iterdir():
        (lab.cache / "images" / entry.name).symlink_to(entry)


def kill_and_run_again(lab, seconds, expected):
    with lab.start(
        "run", "s.yaml", "--out", "killed", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        time.sleep(seconds)
        child.kill()
    wait_until(lambda: not processes_naming(str(lab.cache)))
    assert str(lab.cache) not in Path("/proc/self/mounts").read_text()
    assert essence(lab("run", "s.yaml", "--out", "killed")) == expected, f"killed after {seconds} s"
    assert not list((lab.cache / "scratch").iterdir())


@pytest.mark.parametrize("kills", [1, pytest.param(100, marks=pytest.mark.heavy)])
def test_a_kill_at_any_moment_leaves_nothing_wrong(make_lab, kills):
    assert prepare(make_lab()).run("s.yaml").status == 0  # Any image is made now.
    began = time.monotonic()
    expected = essence(prepare(make_lab()).run("s.yaml"))
    seconds, chance = time.monotonic() - began, random.Random(kills)
    for _ in range(kills):
        kill_and_run_again(prepare(make_lab()), chance.uniform(0.15, 1) * seconds, expected)


@pytest.mark.heavy
def test_a_kill_while_an_image_or_a_layer_is_made_leaves_nothing_wrong(make_lab):
    expected = essence(prepare(make_lab()).run("s.yaml"))
    for seed in range(4):
        lab = prepare(make_lab(), "packages: [hello, cpio]\n" if seed % 2 else "image: ./small.yaml\n")
        lab.write(
            "small.yaml", "{suite: trixie, cross: [gcc-$TRIPLET, libc6-dev-arm64-cross, 'libc6:target']}"
        )
        unshare_images(lab)
        kill_and_run_again(lab, random.Random(seed).uniform(2, 6 if seed % 2 else 25), expected)


def test_four_runs_at_once_build_each_thing_once(lab):
    prepare(lab)
    children = [lab.start("run", "s.yaml", "--out", f"at-once{n}") for n in range(4)]
    said = [child.communicate() for child in children]
    assert [child.returncode for child in children] == [0] * 4, said
    builds = [
        b for path in lab.folder.glob("at-once*/results.json") for b in json.loads(path.read_text())["builds"]
    ]
    assert sorted(build["side"] for build in builds if not build["cached"]) == ["base", "patched"]


def test_pruning_spares_what_a_run_is_using_and_the_runs(lab):
    def held(*arguments):
        return {row["kind"]: row["entries"] for row in json.loads(lab("cache", "--json", *arguments).stdout)}

    lab.write("old.yaml", "{targets: x86_64, build: echo old > file, checks: {name: a, run: cat file}}")
    assert lab("run", "old.yaml").status == 0
    with start_slow(lab, secrets.token_hex(8), SLOW + "build: echo used > file\n") as child:
        assert held()["builds"] == held("--older-than", "1d")["builds"] == 2
        assert held("--max-size", "0")["builds"] == 1
        lab.write("gate/open", "")
        child.communicate()
    assert child.returncode == 0
    (entry,) = (lab.cache / "builds").iterdir()
    os.utime(entry, (0, 0))
    after = held("--older-than", "1d")
    assert "builds" not in after and after["runs"] == 1


def test_a_damaged_cache_is_repaired(lab):
    expected = essence(prepare(lab).run("s.yaml"))
    for kind in ("builds", "sources", "inputs", "derived"):
        for path in (lab.cache / kind).rglob("*"):
            if path.name in ("tiny", "tiny.c", "data", "sha256") and path.is_file():
                path.unlink()
                path.write_text("rot")
    again = lab.run("s.yaml")
    assert essence(again) == expected, again
    assert not again.builds(cached=True)


def test_a_damaged_image_is_not_blamed_on_the_software(lab):
    scenario = "packages: hello\ntargets: x86_64\nchecks: {name: a, run: hello}"
    assert lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}").status == 0
    unshare_images(lab)
    assert lab.run(scenario).status == 0
    (layer,) = (entry for entry in (lab.cache / "images").iterdir() if not entry.is_symlink())
    (layer / "root/usr/bin/hello").unlink()
    damaged = lab.run(scenario)
    assert damaged.status == 3 and "is damaged" in damaged.stdout
    assert lab.run(scenario).status == 0


def run_with_mounts(lab, mounts, *arguments):
    """Run the lab where some folders are small or read-only."""
    command = ["bwrap", "--dev-bind", "/", "/", *map(str, mounts), sys.executable, "-m", "lab", *arguments]
    done = subprocess.run(command, cwd=lab.folder, env=lab.env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("full", "work"),
    [
        ("cache", "build: head -c 50M /dev/zero > big"),
        ("cache", "checks: {name: a, run: head -c 50M /dev/zero > big 2> /dev/null}"),
        ("out", "checks: {name: a, run: head -c 50M /dev/zero}"),
        ("out", "checks: {name: a, run: head -c 50M /dev/zero > $OUT/big}"),
    ],
)
def test_a_full_disk_is_the_labs_trouble(lab, full, work):
    assert lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}").status == 0
    lab.write("s.yaml", f"targets: x86_64\n{work}")
    mounts = ["--size", 20 << 20, "--tmpfs", lab.cache if full == "cache" else lab.folder / "out"]
    for link in lab.cache.iterdir() if full == "cache" else ():
        mounts += ["--symlink", link.resolve(), link] if link.is_symlink() else []
    status, said = run_with_mounts(lab, mounts, "run", "s.yaml", "--out", "out")
    assert status == 3 and "the disk is full" in said, said


def test_a_read_only_cache_is_the_labs_trouble(lab):
    lab.write("s.yaml", "build: 'true'")
    status, said = run_with_mounts(lab, ["--ro-bind", lab.cache, lab.cache], "run", "s.yaml")
    assert status == 3 and "Read-only file system" in said and "LAB_CACHE" in said
