"""`lab runs`, and the ids that it gives."""

import json

from lab.results.folder import RESULTS
from lab.runs.folders import held


def test_runs_are_listed_newest_first_and_an_id_names_one(lab):
    lab.write("s/word", "good\n")
    lab.write("change.patch", "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-good\n+bad\n")
    lab.write(
        "s.yaml", "sources: {s: {path: s}}\ntargets: x86_64\nchecks: {name: a, run: grep good $SRC/s/word}"
    )
    assert lab("runs", "--json").stdout == "[]\n"
    lab("run", "s.yaml")
    for _ in range(2):
        lab("run", "s.yaml", "--patch", "change.patch", "--out", "mine")
    failed, passed = json.loads(lab("runs", "--json").stdout)
    assert (failed["result"], failed["folder"], passed["result"]) == (
        "failed",
        str(lab.folder / "mine"),
        "passed",
    )
    assert "PASSED" in lab("report", passed["id"][:5]).stdout
    assert lab("bisect", failed["id"]).status == 0
    assert [line.split()[0] for line in lab("runs").stdout.splitlines()] == ["ID", failed["id"], passed["id"]]
    assert len(list(lab.cache.glob("bisections/*/bisect.json"))) == 1
    assert "`lab runs` lists" in lab("report", "abc123").stderr


def test_a_run_that_still_holds_its_folder_is_running(lab):
    done = lab.run("targets: x86_64\nchecks: {name: a, run: 'true'}")
    (done.folder / RESULTS).write_text(json.dumps(done.results | {"result": "interrupted"}))
    with held(done.folder):
        assert "RUNNING" in lab("runs").stdout
    assert "INTERRUPTED" in lab("runs").stdout
