"""`--shard` and `lab merge`, as a CI matrix uses them."""

import json
import shutil

import pytest

from tests.hosts.outcomes import essence

PASSING = ("--check", "sum", "--set", "SIZE=2,3", "--target", "x86_64")


@pytest.fixture(scope="module")
def lab(make_lab):
    lab = make_lab()
    lab.copy("hosts", ".")
    return lab


@pytest.fixture(scope="module")
def halves(lab):
    return [lab.run("scenario.yaml", *PASSING, "--shard", shard).folder for shard in ("1/2", "2/2")]


def edited(folder, copy, change):
    shutil.copytree(folder, copy)
    results = json.loads((copy / "results.json").read_text())
    change(results)
    (copy / "results.json").write_text(json.dumps(results))
    return copy


def test_the_merged_shards_equal_the_unsharded_run(lab):
    whole = lab.run("scenario.yaml")
    assert whole.check("sum", target="x86_64", axes={"SIZE": "9"}, side="patched")["verdict"] == "regressed"
    assert whole.check("char", target="aarch64/sve256", side="patched")["outcome"] == "failed"
    shards = [lab.run("scenario.yaml", "--shard", f"{index}/3") for index in (1, 2, 3)]
    assert all(0 < len(shard.checks()) < len(whole.checks()) for shard in shards)
    assert "shard 2/3 alone" in shards[1].stdout
    assert lab("bundle", shards[0].folder, "--out", "first.tar.gz").status == 0

    merged = lab("merge", shards[2].folder / "results.json", "first.tar.gz", shards[1].folder, "--out", "all")
    assert essence(merged) == essence(whole)
    assert "--shard" not in merged.results["command"]
    assert "Reproduced" in lab("repro", "all", "--check", "sum", "--target", "x86_64").stdout


def test_a_missing_shard_is_an_error_that_resuming_mends(lab, halves):
    assert lab("merge", *halves).status == 0
    merged = lab("merge", halves[0], "--out", "half")
    assert (merged.status, merged.results["result"]) == (3, "error")
    assert "shard 2/2 is missing" in merged.stdout
    assert lab("merge", "half").status == 3
    assert lab("run", "--resume", "half").status == 0
    assert len(merged.checks(outcome="passed")) == 4


def test_an_interrupted_shard_is_an_error_and_resumes_as_that_shard(lab, halves, tmp_path):
    cut = edited(halves[1], tmp_path / "cut", lambda results: results.update(result="interrupted", checks=[]))
    merged = lab("merge", halves[0], cut)
    assert merged.status == 3
    assert "shard 2/2 was stopped before its end" in merged.stdout
    assert lab("run", "--resume", cut).status == 0
    assert [check["axes"] for check in json.loads((cut / "results.json").read_text())["checks"]] == [
        {"SIZE": "3"}
    ] * 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--shard", "2/3"), "is shard 2/3"),
        (("--shard", "1/2"), "are all shard 1/2"),
        ((), "is no shard"),
        (("--shard", "2/2", "--seed", "7"), "different seeds"),
        (("--shard", "2/2", "--set", "SIZE=4"), "divided differently"),
        (("--shard", "2/2", "--instrument", "guard-pages"), "differ in --instrument"),
        (("--shard", "2/2", "--source", "sum=other"), "its sources or its change"),
    ],
)
def test_runs_that_do_not_belong_together_are_refused(lab, halves, arguments, complaint):
    lab.write("other/sum.c", "int main(void) { return 0; }")
    refused = lab("merge", halves[0], lab.run("scenario.yaml", *PASSING, *arguments).folder, "--out", "no")
    assert refused.status == 2
    assert complaint in refused.stderr
    assert not refused.folder.exists()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda r: r["targets"]["x86_64"]["observed"]["features"].remove("sse2"), "they differ in sse2"),
        (lambda r: r["targets"]["x86_64"].update(emulated=True), "one is emulated"),
        (lambda r: r["sources"][0].update(commit="1" * 40), "different commits"),
        (lambda r: r["scenario"].update(name="other"), "different scenarios"),
    ],
)
def test_a_shard_from_another_cpu_or_commit_is_refused(lab, halves, tmp_path, change, complaint):
    refused = lab("merge", halves[0], edited(halves[1], tmp_path / "other", change))
    assert refused.status == 2
    assert complaint in refused.stderr


def test_runs_on_different_targets_merge(lab):
    runs = [lab.run("scenario.yaml", "--check", "sum", "--target", t) for t in ("x86_64", "x86_64/v2")]
    merged = lab("merge", *(run.folder for run in runs), "--out", "both")
    assert essence(merged) == essence(
        lab.run("scenario.yaml", "--check", "sum", "--target", "x86_64,x86_64/v2")
    )
    assert lab("merge", "both", runs[0].folder, "--out", "both").status == 2
