import os
import pty
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

from lab.errors import UsageError
from lab.reports import FORMATS, render
from lab.results.folder import write
from lab.results.migration import upgraded_results
from lab.results.model import BuildResult, Case


def repeat(report):
    return [shlex.split(line.partition("repeat:")[2]) for line in report.splitlines() if "repeat:" in line]


def test_one_cause_in_many_cells_is_told_once(runs):
    crash = {"signal": "SIGSEGV", "signature": "s", "excerpt": "bad read", "backtrace": "#0 kernel ()"}
    report = render(runs.of(*(runs.check("a", name, "failed", **crash) for name in runs.targets)), "text")
    assert report.count("bad read") == report.count("#0 kernel ()") == len(repeat(report)) == 1
    assert "a fails in all 7 cells that ran" in report
    assert "Emulated by QEMU 10.0: aarch64/cortex-a53" in report


def test_the_command_repeats_the_worst_cell_and_case(runs):
    def measured(error):
        metrics = {"max_ulp": error, "worst_input": "0x1p-3", "worst_lane": 7, "worst_exact": "0x1.8p0"}
        case = Case(name="it's $(bad)", outcome="failed", signature="s", metrics=metrics)
        return {"outcome": "failed", "cases": (case,)}

    axes = {"OPT": "-O2 -g", "FMA": None}
    run = runs.of(
        *runs.sides("ulp", "aarch64/sve128", "passed", measured(2.0), axes),
        *runs.sides("ulp", "aarch64/sve256", "passed", measured(3.5), axes),
    )
    report = render(run, "text")
    assert "3.5 ULP at input 0x1p-3, lane 7, exact 0x1.8p0" in report
    assert repeat(report) == [
        [
            *("lab", "repro", str(run.folder), "--target", "aarch64/sve256", "--check", "ulp"),
            *("--set", "OPT=-O2 -g", "--set", "FMA=null", "--side", "patched", "--case", "it's $(bad)"),
        ]
    ]


def test_a_failed_build_is_told_and_not_each_check_that_it_blocked(runs):
    build = BuildResult(
        name="build", arch="aarch64", outcome="failed", step="compile", reason="exit status 1"
    )
    report = render(runs.of(runs.check("a", "aarch64/sve128", "blocked"), builds=(build,)), "text")
    assert "step compile: exit status 1" in report
    assert repeat(report) == [["lab", "repro", str(runs.folder), "--target", "aarch64/sve128"]]
    assert "0 of 1 check passed (1 blocked by a failed build)" in report


def test_what_was_not_tested_is_not_counted_as_passed(runs):
    run = runs.of(runs.check("a"), runs.check("b", outcome="skipped"), runs.check("c", reference_only=True))
    assert "PASSED: 1 of 1 check passed (1 more skipped)" in render(run, "text")


def test_a_deleted_test_is_missing(runs):
    before = {
        "outcome": "failed",
        "cases": (Case(name="hard", outcome="failed"), Case(name="ok", outcome="passed")),
    }
    after = {"outcome": "passed", "cases": (Case(name="ok", outcome="passed"),)}
    report = render(runs.of(*runs.sides("suite", "x86_64", before, after)), "text")
    assert "suite: hard is missing" in report
    assert "0 of 1 check passed (1 missing)" in report
    assert "fixed" not in report.lower()


def test_size_and_warnings(runs):
    build = BuildResult(
        name="lib",
        arch="x86_64",
        outcome="passed",
        size=1100,
        size_change=100,
        new_warnings=("a.c: unused x",),
    )
    for format in ("text", "comment", "markdown"):
        report = render(runs.of(runs.check(), builds=(build,)), format)
        assert "+100 bytes (+10.00%)" in report
        assert "a.c: unused x" in report


@pytest.mark.parametrize("format", ["text", "comment", "easybuild", "markdown"])
@pytest.mark.parametrize(("result", "word"), [("error", "LAB ERROR"), ("interrupted", "INTERRUPTED")])
def test_an_unfinished_run_is_neither_a_pass_nor_a_failure(runs, format, result, word):
    report = render(runs.of(runs.check(), result=result), format)
    assert word in report
    assert "no verdict" in report
    assert not any(wrong in report for wrong in ("PASSED", "SUCCESS", "FAILED", "Test report by @"))


def test_a_recipe_that_could_not_be_judged_is_named_once_with_its_step(runs):
    lost = {"outcome": "error", "reason": "a step of the build lacks libtool"}
    build = BuildResult(name="a", arch="x86_64", step="build", **lost)
    assert "x86_64: step build: a step of" in render(runs.of(runs.check(), builds=(build,)), "text")
    both = runs.of(runs.check("a", "x86_64", **lost), builds=(BuildResult(name="a", arch="x86_64", **lost),))
    assert "  build a could not be judged" in render(both, "text")


def test_the_labs_error_on_base_is_shown(runs):
    run = runs.of(*runs.sides("a", "x86_64", {"outcome": "error", "reason": "QEMU crashed"}, "passed"))
    report = render(run, "text")
    assert "a could not be judged on x86_64 (base)" in report
    assert "ok (not compared)" in report


@pytest.mark.parametrize("format", FORMATS)
def test_a_run_with_nothing_in_it(runs, format):
    report = render(runs.of(problems=("no source",)), format)
    assert "no verdict" in report
    assert "no source" in report or format == "easybuild"


def test_an_unknown_format(runs):
    with pytest.raises(UsageError, match="did you mean `html`"):
        render(runs.of(), "htm")


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_and_no_escape_from_a_log(runs, no_color, coloured):
    write(runs.of(runs.check(outcome="failed", excerpt="\x1b]0;title\x07\x1b[2Jboom")))
    program = "import sys, pathlib, lab.results.folder as f, lab.reports.terminal as t; "
    program += "t.show(f.read(pathlib.Path(sys.argv[1])))"
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([sys.executable, "-c", program, runs.folder], stdout=theirs, env=environment, check=True)
    shown = b""
    while b"check passed" not in shown:
        shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert (b"\x1b[1;31mFAILED" in shown) == (b"\x1b" in shown) == coloured
    assert b"boom" in shown
    assert b"title" not in shown and b"[2J" not in shown


def test_a_cell_that_a_check_is_not_for_is_not_called_skipped(runs):
    elsewhere = {"outcome": "skipped", "reason": "only for feature sve", "skipped_by": "only"}
    checks = [
        runs.check("sve", "aarch64/sve256"),
        runs.check("sve", **elsewhere),
        runs.check("nowhere", **elsewhere),
    ]
    report = render(runs.of(*checks), "text")
    assert [line.split() for line in report.splitlines()[5:7]] == [
        ["sve", "-", "ok"],
        ["nowhere", "skip", "-"],
    ]
    assert "1 of 1 check passed (1 more skipped)" in report


def test_expected_failures_are_counted_apart(runs):
    known = runs.check("known", outcome="xfailed")
    assert "PASSED: 1 of 1 check passed (1 more failed as expected)" in render(
        runs.of(runs.check(), known), "text"
    )
    assert "PASSED: 1 check failed as expected" in render(runs.of(known), "text")


def test_the_first_releases_expected_failures_read_as_they_did(runs):
    run = runs.of(runs.check(outcome="xfailed", cases=(Case(name="a", outcome="failed"),)))
    report = render(replace(run, results=upgraded_results(run.results, {"scenario": {}})), "text")
    assert "1 case failed as expected" in report and "Failures" not in report


def test_timings_are_shown(runs):
    metrics = {
        "ratio": 1.234,
        "ratio_low": 1.2,
        "ratio_high": 1.3,
        "seconds": 2.468,
        "reference_seconds": 2.0,
    }
    report = render(runs.of(runs.check("speed", kind="timing", metrics=metrics)), "text")
    assert (
        "ok 1.23x" in report
        and "1.23 times as long as the reference (1.2 to 1.3): 2.47 s against 2 s" in report
    )


def test_a_ulp_cell_is_about_the_function_that_fails(runs):
    def cell(**metrics):
        loose = Case(name="loose", outcome="passed", metrics={"max_ulp": 3.2, "bound": 3.5})
        cases = (loose, Case(name="tight", outcome="failed", metrics={"bound": 1, **metrics}))
        check = runs.check("f", kind="ulp", outcome="failed", cases=cases, metrics={"max_ulp": 3.2})
        return render(runs.of(check), "text").splitlines()[4].removeprefix("f  ")

    assert cell(max_ulp=1.5, over_bound=1) == "FAIL 1.5 ULP"
    assert cell(max_ulp=1.0004, over_bound=1) == "FAIL 1.0004 ULP"
    assert cell(max_ulp=0.5, wrong_special=1, wrong="infinity") == "FAIL wrong infinity"
    assert cell() == "FAIL"
