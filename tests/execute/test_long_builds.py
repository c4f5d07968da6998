"""Builds and suites that take long: going on, progress, room in the cache, and dividing the work."""

import json
import random
import signal
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from lab.checks.suites.splitting import split_cases
from lab.execute.how_far import HowFar
from tests.support import diff, wait_until


def test_a_killed_build_goes_on_after_its_finished_steps_and_never_from_half_a_step(lab):
    lab.write("src/gone", "")
    lab.write(
        "scenario.yaml",
        """
        sources: {s: {path: src}}
        targets: x86_64
        build:
          - echo "first $(date +%N)" | tee first; rm $SRC/s/gone; echo x > ~/home; sleep 5.1
          - mkdir once; echo line >> lines; cat ~/home; echo begun; sleep 1.5
        checks:
          name: whole
          run: test ! -e $SRC/s/gone && test $(wc -l < lines) = 1 && cat first
        """,
    )
    with lab.start("run", "scenario.yaml", "--out", "cut") as child:
        logs = (lab.folder / "cut/logs/builds").glob
        wait_until(lambda: any("\nbegun\n" in log.read_text() for log in logs("*/*.log")))
        child.send_signal(signal.SIGKILL)
    (before,) = [
        line for log in logs("*/*.log") for line in log.read_text().splitlines() if line[:6] == "first "
    ]
    run = lab.run("scenario.yaml")
    assert run.status == 0, run
    assert before in run.log(run.check()) and before in run.log(run.build())
    assert not list((lab.cache / "unfinished").iterdir())


def test_a_patched_build_takes_room_only_for_what_differs_and_make_has_nothing_to_do(lab):
    lab.write("src/word.in", "old\n")
    lab.write("src/big.in", "")
    lab.write(
        "src/Makefile",
        "all: big\nword: word.in\n\tcp $< $@\nbig: word big.in\n\tyes | head -c 9000000 > $@ || true\n",
    )
    lab.write("new.patch", diff("word.in", "old\n", "new\n"))
    scenario = """
        sources: {s: {path: src}}
        targets: x86_64
        build: make -f $SRC/s/Makefile VPATH=$SRC/s
        checks:
          name: current
          run: make -q -f $SRC/s/Makefile VPATH=$SRC/s && cmp word $SRC/s/word.in
    """
    assert lab.run(scenario).status == 0
    run = lab.run(scenario, "--patch", "new.patch", "--instrument", "none")
    assert run.status == 0, run
    big = list(lab.cache.glob("builds/*/build/big"))
    assert len(big) == 2 and big[0].samefile(big[1])
    assert sorted(path.read_text() for path in lab.cache.glob("builds/*/build/word")) == ["new\n", "old\n"]
    again = lab.run(scenario, "--patch", "new.patch", "--instrument", "none")
    assert again.status == 0 and all(build["cached"] for build in again.builds())


def test_only_a_fetch_step_has_the_network_and_its_failure_is_no_verdict(lab):
    lab.write("served/file", "content\n")

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=lab.folder / "served")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/file"
        get = f"python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' {url} f"
        steps = [{"run": get, "fetch": True}, {"run": f"grep content f && ! {get}"}]
        lab.write("scenario.yaml", json.dumps({"targets": "x86_64", "build": steps}))
        fetched = lab.run("scenario.yaml")
        lab.write(
            "scenario.yaml", json.dumps({"targets": "x86_64", "build": steps}).replace("/file", "/none")
        )
        missing = lab.run("scenario.yaml")
        server.shutdown()
    assert fetched.build()["outcome"] == "passed", fetched
    assert missing.status == 3 and "could not fetch" in missing.build()["reason"], missing


def test_the_longest_check_goes_first_and_shards_are_even_by_an_earlier_runs_times(lab):
    checks = [{"name": name, "run": "date +%s%N"} for name in "abc"]
    checks.append({"name": "long", "run": "date +%s%N; sleep 1.5"})
    lab.write("scenario.yaml", json.dumps({"targets": "x86_64", "checks": checks}))
    first, second = (lab.run("scenario.yaml", "--jobs", "1") for _ in range(2))
    order = [sorted(run.checks(), key=lambda c: run.log(c).split()[-1])[0]["name"] for run in (first, second)]
    assert order == ["a", "long"]

    # Known times, so that a busy machine can't change the division.
    results = first.results
    for check in results["checks"]:
        check["seconds"] = 100 if check["name"] == "long" else 1
    (first.folder / "results.json").write_text(json.dumps(results))
    shards = [lab.run("scenario.yaml", "--shard", f"{n}/2", "--times", first.folder) for n in (1, 2)]
    assert [[check["name"] for check in shard.checks()] for shard in shards] == [["a", "b", "c"], ["long"]]
    assert lab("merge", *(shard.folder for shard in shards), "--out", "merged").status == 0
    by_count = lab.run("scenario.yaml", "--shard", "2/2")
    refused = lab("merge", shards[0].folder, by_count.folder, "--out", "mixed")
    assert refused.status == 2 and "--times" in refused.stderr


@pytest.mark.parametrize("seed", range(20))
def test_cases_are_split_evenly_by_their_times_each_once_and_in_order(seed):
    rng = random.Random(seed)
    names = [f"case{number:04}" for number in range(rng.choice([4, 60, 900]))]
    seconds = {name: rng.choice([0.01, 0.01, 0.02, rng.uniform(0, 30)]) for name in names}
    shares = split_cases(names, parts := rng.choice([2, 4]), seconds)
    assert sorted(name for share in shares for name in share) == names
    assert all(share == sorted(share) for share in shares)
    even = sum(seconds.values()) / parts
    assert (
        max(sum(map(seconds.get, share)) for share in shares) <= even + max(even / 2, *seconds.values()) + 1
    )


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (b"[100/400] Building a.o\n", b"[110/400] Building b.o\n", "110/400, about 29 min left"),
        (b"[1,000 / 5,678] Compiling\n", b"[5,000 / 5,678] Compiling\n", "5000/5678, about 10 s left"),
        (b"[ 10%] Building\n", b"[ 11%] Building\n", "11%, about 89 min left"),
        (b"[90/99] Linking\n", b"[1/50] Building\n", "1/50"),
        (b"[1/9] Building\n", b"a[3/4]\n", None),
    ],
)
def test_progress_has_the_tools_own_count_and_the_time_left(first, later, expected):
    how_far = HowFar()
    how_far.read(first, 0)
    assert how_far.read(later, 60) == expected


def test_what_ccache_had_does_not_count_for_the_pace():
    how_far = HowFar()
    for done in range(1, 301):
        said = how_far.read(b"[%d/400] cached\n" % done, done / 20)
    assert said == "300/400, about 5 s left"
    assert how_far.read(b"[310/400] compiled\n", 15 + 100) == "310/400, about 15 min left"


def test_a_later_step_does_not_configure_again(lab):
    lab.write("src/CMakeLists.txt", "cmake_minimum_required(VERSION 3.19)\nproject(p NONE)\n")
    run = lab.run("""
        sources: {s: {path: src}}
        targets: x86_64
        build:
          - cmake -S $SRC/s -B . -G Ninja
          - ninja > said
        checks: {name: idle, run: "! grep Re-running said"}
    """)
    assert run.status == 0, run
