"""The first lines of a report."""

from dataclasses import replace

import pytest

from lab.reports import render
from lab.results.model import BuildResult, Case, FileDiff, LineCoverage, PullRequest, SourceInfo

ARM = "aarch64/neoverse-n1"


def lead(run):
    return render(run, "text").partition("\n\n")[0].splitlines()


def covered(runs, **fates):
    lines = [
        LineCoverage(source="s", file=file.replace("_c", ".c"), line=number, **fate)
        for file, its_fates in fates.items()
        for number, fate in enumerate(its_fates, 1)
    ]
    diffs = tuple(
        FileDiff(source="s", file=file, hunks="") for file in dict.fromkeys(one.file for one in lines)
    )
    return runs.of(*runs.sides("unit", ARM, "passed", "passed"), coverage=tuple(lines), diffs=diffs)


RAN, IDLE, ABSENT = {"compiled": (ARM,), "ran": (ARM,)}, {"compiled": (ARM,)}, {}


@pytest.mark.parametrize("format", ["text", "comment", "markdown", "html"])
def test_code_that_was_not_compiled_comes_right_after_the_verdict(runs, format):
    run = covered(runs, arm_decode_c=[ABSENT] * 18, main_c=[RAN, IDLE], test_it_c=[RAN] * 40)
    report = render(run, format).partition("<body>")[2] or render(run, format)
    parts = [
        ", but:",
        "None of the 18 changed lines of ",
        "was compiled for aarch64",
        "1 of 20 changed",
        "1 of 1 check",
    ]
    places = [report.index(part) for part in parts]
    assert places == sorted(places)


def test_coverage_is_a_table_by_file_with_the_tests_apart(runs):
    run = covered(runs, sum_c=[RAN, RAN | {"partly": True}], test_a_c=[RAN, IDLE], test_b_c=[RAN])
    assert lead(run)[1] == "- 1 of 2 changed lines is only partly run: `sum.c:2`."
    assert (
        "| file | changed lines | ran | partly run | not run |\n| --- | --- | --- | --- | --- |\n"
        "| `sum.c` | 2 | 1 | 1 | 0 |\n| tests: `test_a.c` and `test_b.c` | 3 | 2 | 0 | 1 |"
    ) in render(run, "comment")


def test_the_lead_claims_no_more_cells_and_no_fewer_failures_than_there_are(runs):
    run = runs.of(runs.check("all"), runs.check("all", ARM), runs.check("one", ARM))
    assert lead(run)[1] == f"- 2 checks passed on some or all of x86_64 and {ARM}."
    run = runs.of(*(runs.check(name, outcome="failed", reason=name, signature=name) for name in "abcde"))
    assert lead(run)[-1].endswith("(and 2 more failures below)")


def test_a_plain_pass_says_what_it_rests_on(runs):
    assert lead(covered(runs, sum_c=[RAN] * 2)) == [
        "Test report for demo: PASSED",
        "- All 2 changed lines ran.",
        f"- 1 check passed on {ARM}.",
    ]


def test_there_are_at_most_three_findings_and_the_changes_own_come_first(runs):
    def failure(name):
        return {"outcome": "failed", "reason": f"{name} is wrong", "signature": name}

    sides = {"old": (failure("old"),) * 2, "good": (failure("good"), "passed"), "b": ("passed", failure("b"))}
    sides["c"] = ("passed", failure("c"))
    run = runs.of(*(one for name, pair in sides.items() for one in runs.sides(name, ARM, *pair)))
    assert [line.split(" on ")[0] for line in lead(run)] == [
        "Test report for demo: FAILED: the change breaks something",
        "- `b` regressed",
        "- `c` regressed",
        "- `good` is fixed",
    ]
    assert lead(runs.of(*runs.sides("old", ARM, *sides["old"])))[0].endswith("as it does without the change")


@pytest.mark.parametrize("format", ["text", "comment"])
def test_cases_of_one_cause_each_show_their_own_figures(runs, format):
    cases = tuple(
        Case(name=name, outcome="failed", signature="s", reason=f"{count} values are wrong")
        for name, count in (("conv", 4551), ("matmul", 81))
    )
    report = render(runs.of(runs.check(outcome="failed", cases=cases)), format)
    assert "conv: 4551 values" in report and "matmul: 81 values" in report


def test_one_tests_parameters_take_one_finding(runs):
    names = ("size[1]", "size[2]", "size[3]", "date")
    cases = tuple(Case(name=name, outcome="failed", signature=name, reason=f"bad {name}") for name in names)
    first, second = lead(runs.of(runs.check("t", outcome="failed", cases=cases)))[1:]
    assert first.startswith("- `t: size[1]` and 2 more fail") and first.endswith("the first by: bad size[1]")
    assert second.endswith("bad date")


def test_one_reason_on_two_cpus_is_one_finding(runs):
    checks = (
        runs.check("t", cpu, outcome="failed", reason="overflow", signature=cpu) for cpu in ("x86_64", ARM)
    )
    assert lead(runs.of(*checks))[1:] == ["- `t` fails in all 2 cells that ran: overflow"]


def test_a_regression_comes_before_an_old_failure_that_differs(runs):
    old, new = ({"outcome": "failed", "reason": why, "signature": why} for why in ("is 1", "is 8"))
    run = runs.of(*runs.sides("a", ARM, old, new), *runs.sides("b", ARM, "passed", old))
    assert [line.split()[2] for line in lead(run)[1:]] == ["regressed", "fails"]


def test_one_lab_error_is_told_once(runs):
    lost = {"outcome": "error", "reason": "the disk is full"}
    build = BuildResult(name="lib", arch="x86_64", step="compile", **lost)
    run = runs.of(runs.check("a", **lost), runs.check("b", **lost), builds=(build,))
    assert render(run, "text").count("the disk is full") == 1


def test_a_small_change_in_size_is_left_out(runs):
    build = BuildResult(name="lib", arch="x86_64", outcome="passed", size=100_000, size_change=48)
    assert "bytes" not in render(runs.of(runs.check(), builds=(build,)), "text")


def test_the_command_names_commits(runs):
    def command(head, *words, **fields):
        commits = {"base": "b" * 40, "patched": head}
        sources = tuple(
            SourceInfo(name="p", side=s, origin=words[0].partition("/")[0], sha256="", commit=c)
            for s, c in commits.items()
        )
        run = runs.of(
            *runs.sides("a", ARM, "passed", "passed"), command=("lab", "run", *words), sources=sources
        )
        run = replace(run, results=replace(run.results, change=replace(run.results.change, **fields)))
        return render(run, "comment").splitlines()[-2]

    assert command("a" * 40, ".", "--base=main") == f"git checkout {'a' * 12} && lab run . --base {'b' * 12}"
    assert command("a" * 40, "my p/lib", "--base=main").startswith(f"git -C 'my p' checkout {'a' * 12} && ")
    edited = f"lab run . --base {'b' * 12}  # at {'a' * 12}, with uncommitted edits"
    assert command("a" * 40 + "-dirty", ".", "--base", "main").startswith(edited)
    assert command("a" * 40, ".") == f"lab run .  # at {'a' * 12}"
    pull = PullRequest(url="https://example.org/o/r/pull/1", base="b" * 40, head="a" * 40)
    assert (
        command("", "--pr", f"p={pull.url}/files", pulls=(pull,)) == f"lab run --pr p={pull.url}@{'a' * 12}"
    )
