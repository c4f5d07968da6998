"""`lab bisect --over commits`, and what all searches share: proof, resuming and errors."""

import json
import math
import signal

import pytest

from lab import api
from tests.support import commit_all, git, wait_until

SCENARIO = """
sources: {p: {git: p, ref: v1}}
change: {sources: {p: {git: p, ref: main}}}
targets: [x86_64]
build: ['cp $SRC/p/* .; bash build.sh']
checks: [{name: t, run: bash test.sh}]
"""
FILES = {"build.sh": "true\n", "test.sh": "for one in *.check; do bash $one || exit; done\n"}
WRONG = "echo 'error: wrong sum'; exit 1\n"


def commit(lab, subject, files=None):
    for name, text in (files or {f"{subject}.txt": subject}).items():
        lab.write(f"p/{name}", text)
    return commit_all(lab.folder / "p", subject)


def history(lab, count, changes):
    """Return the commits from v1, which is number 0. `changes` has the files of some of them."""
    commits = [commit(lab, "c0", FILES | {"a.check": "true\n"} | changes.get(0, {}))]
    git(lab.folder / "p", "tag", "v1")
    return commits + [commit(lab, f"c{number}", changes.get(number)) for number in range(1, count + 1)]


def test_it_blames_no_commit_that_is_broken_in_another_way(lab, bisect):
    changes = {
        3: {"a.check": "echo 'error: no such table'; exit 1\n"},
        5: {"a.check": "true\n"},
        7: {"build.sh": "false\n"},
        9: {"build.sh": "true\n"},
        11: {"b.check": WRONG},
    }
    commits = history(lab, 16, changes)
    run = lab.run(SCENARIO)
    done = bisect(lab, run)
    assert (done.status, done.json["over"], done.json["result"]) == (0, "commits", "found"), done
    assert done.culprits == [commits[11]]
    assert "it can't be tested" in done.stderr and "it fails in another way" in done.stderr
    assert " left): " in done.stderr
    assert "With it reverted on the bad end, it passes." in done.stdout

    replay = lab(*done.stdout.partition("Replay: lab ")[2].splitlines()[0].split(), "--out", "again")
    assert replay.check()["outcome"] == "failed"
    assert commits[11] in [source["commit"] for source in replay.results["sources"]]


def test_commits_that_the_build_reads_go_first_and_the_runs_objects_are_reused(lab, bisect):
    build = "for name in f main; do $CC -MD -c $name.c; done; $CC f.o main.o -o t; ccache --print-log-stats\n"
    files = {"f.c": "int f = 0;\n", "main.c": "extern int f; int main(void) { return f; }\n"}
    files |= {"build.sh": f"export CCACHE_STATSLOG=/tmp/stats; {build}", "a.check": "./t\n"}
    commits = history(lab, 32, {0: files, 11: {"f.c": "int f = 1;\n"}})
    done = bisect(lab, lab.run(SCENARIO))
    assert (done.culprits, done.json["builds"]) == ([commits[11]], 3), done
    assert "cache_miss\t0" in next(done.folder.glob(f"{done.json['smallest']}/logs/builds/*/*")).read_text()


def test_ends_that_are_wrong(lab, bisect):
    commits = history(lab, 3, {2: {"b.check": WRONG}})
    run = lab.run(SCENARIO)
    wrong_way = bisect(lab, run, "--good", "main", "--bad", "v1")
    assert wrong_way.status == 2 and "is not older" in wrong_way.stderr
    assert "has no commit `v9`" in bisect(lab, run, "--good", "v9").stderr
    assert "commits" in bisect(lab, run, "--over", "comits").stderr
    for ends, words in ((("--good", commits[2]), "good end"), (("--bad", commits[1]), "bad end")):
        done = bisect(lab, run, *ends)
        assert (done.status, done.culprits) == (1, []) and f"The {words}" in done.stdout, done


def test_skips_that_hide_the_culprit_give_a_range(lab, bisect):
    commits = history(lab, 6, {2: {"build.sh": "false\n"}, 3: {"b.check": WRONG}, 4: {"build.sh": "true\n"}})
    done = bisect(lab, lab.run(SCENARIO))
    assert (done.status, done.json["result"], done.culprits) == (1, "inconclusive", []), done
    assert [one["name"] for one in done.json["range"]] == commits[2:5]


@pytest.mark.parametrize("mend", [{"b.check": "true\n"}, {"mended": ""}])
def test_a_fault_that_was_mended_is_not_blamed_for_one_that_looks_the_same(lab, bisect, mend):
    commits = history(lab, 8, {2: {"b.check": "test -e mended\n"}, 5: mend, 7: {"c.check": "false\n"}})
    done = bisect(lab, lab.run(SCENARIO))
    assert done.culprits == [commits[7]], done
    assert "(c2) broke it in the same way before" in done.stdout


def test_a_merge_whose_parents_both_pass(lab, bisect):
    history(lab, 2, {0: {"b.check": "! test -e left -a -e right\n"}, 1: {"left": ""}})
    git(lab.folder / "p", "checkout", "-qb", "side", "v1")
    commit(lab, "right", {"right": ""})
    git(lab.folder / "p", "checkout", "-q", "main")
    git(lab.folder / "p", "merge", "-q", "side", "-m", "Merge")
    merge = git(lab.folder / "p", "rev-parse", "HEAD").strip()
    commit(lab, "later")
    done = bisect(lab, lab.run(SCENARIO))
    assert done.culprits == [merge] and "each parent passes" in done.stdout, done


def test_a_build_that_breaks(lab, bisect):
    changes = {
        0: {"build.sh": "$CC -c f.c\n", "f.c": "int f;\n"},
        2: {"f.c": "#error not yet\n"},
        3: {"f.c": "int f;\n"},
        4: {"f.c": "int f = g;\n"},
    }
    commits = history(lab, 5, changes)
    done = bisect(lab, lab.run(SCENARIO))
    assert done.culprits == [commits[4]] and "the build `build`" in done.stdout, done


def test_no_commit_is_blamed_for_what_only_the_working_tree_has(lab, bisect):
    history(lab, 2, {})
    git(lab.folder / "p", "config", "status.showUntrackedFiles", "no")
    lab.write("p/b.check", WRONG)
    run = lab.run(SCENARIO.replace("{git: p, ref: v1}", "{path: p}").replace("change:", "x-change:"))
    done = bisect(lab, run, "--good", "v1")
    assert (done.status, done.culprits) == (1, []) and "does not fail as the run did" in done.stdout, done


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_it_goes_on_with_nothing_repeated(lab, bisect, stop):
    commits = history(lab, 8, {0: {"build.sh": "sleep 0.2\n"}, 3: {"b.check": WRONG}})
    run, steps = lab.run(SCENARIO), lab.folder / "b/steps"
    with lab.start("bisect", "--out", "b") as child:
        wait_until(lambda: [*steps.glob("04-*")])
        child.send_signal(stop)
        child.communicate()
    assert child.returncode == (130 if stop == signal.SIGINT else -stop)
    assert json.loads((lab.folder / "b/bisect.json").read_text())["result"] == "interrupted"
    before = {file: file.stat().st_mtime_ns for file in steps.glob("0[123]-*/results.json")}
    done = bisect(lab, run, out="b")
    assert done.culprits == [commits[3]], done
    assert len(before) > 3 and before == {file: file.stat().st_mtime_ns for file in before}
    assert done.json["builds"] <= done.json["steps"] <= math.log2(8) + 4


def test_a_flaky_check_is_repeated(lab, bisect):
    coin = "(( $(od -An -N1 -tu1 /dev/urandom) % 3 == 0 ))\n"
    commits = history(lab, 8, {3: {"b.check": coin}})
    run = next(run for _ in range(30) if (run := lab.run(SCENARIO)).status == 1)
    assert bisect(lab, run).culprits == [commits[3]]
    done = bisect(lab, run, "--good", commits[4])
    assert (done.status, done.culprits) == (1, []), done


def test_the_api(lab, monkeypatch):
    commits = history(lab, 2, {1: {"b.check": WRONG}})
    monkeypatch.setenv("LAB_CACHE", str(lab.cache))
    run = api.run(str(lab.write("scenario.yaml", SCENARIO)))
    found = api.bisect(run, api.Question(over="commits"))
    assert (found.result, [one.name for one in found.culprits]) == ("found", [commits[1]])
    assert api.open_run(str(found.folder / found.smallest)).results.result == "failed"
    assert api.open_run().folder == run.folder
    with pytest.raises(api.UsageError, match="nothing that is selected failed"):
        api.bisect(run, request=api.Request(side="base"))


def test_a_pull_requests_commits_but_not_the_submodules_that_it_hides(lab, bisect):
    from tests.forges import conftest, stand_in, widget

    for forge in conftest.serve(stand_in.GitHub, lab):
        hidden = forge.push(1, {".gitmodules": f'[submodule "s"]\npath = s\nurl = {forge.url}-other.git\n'})
        forge.push(1, {".gitmodules": None})
        culprit = forge.push(1, widget.BREAK)
        forge.push(1, {"README": "later"})
        done = bisect(lab, lab.run("widget.yaml", "--pr", forge.pull_url()))
        assert done.culprits == [culprit], done
        done = bisect(lab, lab.run("widget.yaml", "--pr", forge.pull_url()), "--bad", hidden)
        assert "its submodules are not those of either side" in done.stdout, done
