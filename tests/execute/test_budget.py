"""`--budget` gives the report that fits, and progress tells how far a suite is."""

import re

import pytest

from lab.execute.budget import Turn
from tests.execute.script_suites import suite_of_scripts
from tests.projects.changes import cases, run_change
from tests.support import diff

ENDLESS = "sleep 600"


def outcomes(check):
    return {case["name"]: case["outcome"] for case in check["cases"]}


def ctest(lab, scripts, targets="x86_64"):
    for name, script in scripts.items():
        lab.write(f"s/{name}.sh", f"{script}\n")
    lab.write("s/CTestTestfile.cmake", "".join(f"add_test({name} sh {name}.sh)\n" for name in scripts))
    return lab.write(
        "s.yaml",
        f"""
        sources: {{s: {{path: s}}}}
        targets: [{targets}]
        mounts: [gate]
        build: cp $SRC/s/* .
        checks: {{name: t, suite: {{format: ctest, run: ctest}}}}
        """,
    ).name


@pytest.fixture
def gate(lab):
    (lab.folder / "gate").mkdir()
    return "--mount", "gate=gate"


def test_what_failed_comes_first_then_what_changed_and_benchmarks_last():
    names = ["bench_sum", "parse", "long", "ArmDecode.tail", "sum"]
    turn = Turn(0, failed_before={"sum": None}, changed_files=["src/arm_decode.c"], slow={"long"})
    assert turn.in_order(names) == [["sum"], ["ArmDecode.tail"], ["parse"], ["long"], ["bench_sum"]]


def test_every_cpu_has_its_turn_and_the_rest_is_listed_and_resumed(lab, gate):
    waits = "until test -e /gate/open; do sleep 0.1; done"
    scenario = ctest(lab, {"benchmark": waits, "quick": "true"}, "x86_64, aarch64/neoverse-n1")
    lab.run(scenario, *gate, "--case", "quick")
    done = lab.run(scenario, *gate, "--budget", "20s", "--jobs", "1")
    assert (done.status, done.stdout.startswith("Test report for s: INCOMPLETE")) == (3, True), done
    assert [outcomes(check) for check in done.checks()] == [{"quick": "passed", "benchmark": "skipped"}] * 2
    assert "t on aarch64/neoverse-n1: benchmark" in done.stdout and "0 of 2 checks passed" in done.stdout
    assert "started no" not in done.stdout  # A job that is stopped can't tell.
    for format in ("comment", "easybuild", "html", "junit"):
        report = lab("report", done.folder, "--format", format).stdout
        assert "left no time for 2 cases" in report and "SUCCESS" not in report
        assert "Build succeeded" not in report

    lab.write("gate/open", "")
    assert lab("run", "--resume", *gate).status == 0
    assert [check["outcome"] for check in done.checks()] == ["passed"] * 2


def test_a_regression_in_time_fails_the_run_and_nothing_is_called_missing(lab, gate):
    scenario = ctest(lab, {"endless": ENDLESS, "sum": "true"})
    lab.write("change.patch", diff("sum.sh", "true\n", "false\n"))
    first = lab.run(scenario, *gate, "--patch", "change.patch", "--case", "sum")
    assert first.status == 1, first
    done = lab.run(scenario, *gate, "--patch", "change.patch", "--budget", "20s")
    verdicts = {case["name"]: case["verdict"] for case in done.check(side="patched")["cases"]}
    assert (done.status, verdicts) == (1, {"sum": "regressed", "endless": "unknown"}), done
    assert done.check(side="patched")["verdict"] == "regressed"


def test_a_case_that_needs_an_earlier_one_hides_no_regression(lab):
    tests = "import codec\nmade = []\ndef test_create():\n    made.append(codec.N)\n"
    lab.write("s/test_a.py", f"{tests}def test_codec():\n    assert made.pop() == 1\n")
    lab.write("s/codec.py", "N = 1\n")
    lab.write("change.patch", diff("codec.py", "N = 1\n", "N = 2\n"))
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        pip: pytest
        build: cp $SRC/s/* .
        checks: {name: t, pytest: test_a.py}
        """
    done = lab.run(scenario, "--patch", "change.patch", "--budget", "10m", "--fail-on", "regression")
    verdicts = {case["name"]: case["verdict"] for case in done.check(side="patched")["cases"]}
    assert (done.status, verdicts["test_a.py::test_codec"]) == (1, "regressed"), done


@pytest.mark.parametrize("waits", ["true", ENDLESS])
def test_a_case_that_fails_only_out_of_order_is_no_failure(lab, gate, waits):
    scenario = ctest(lab, {"bench_prepare": f"{waits}; echo 1 > data", "reads": "cat data", "other": "true"})
    done = lab.run(scenario, *gate, "--budget", "8s")
    assert "failed" not in outcomes(done.check()).values(), done
    assert done.status == (0 if waits == "true" else 3), done
    assert ("reads failed out of the suite's order" in done.stdout) == (waits == ENDLESS), done


@pytest.mark.parametrize(("says", "status"), [("error: sum is 3", 1), ("error: no data", 3)])
def test_what_failed_last_time_counts_at_once_if_it_fails_in_the_same_way(lab, gate, says, status):
    scenario = ctest(lab, {"endless": ENDLESS, "sum": "cat /gate/says; false"})
    lab.write("gate/says", "error: sum is 3")
    assert lab.run(scenario, *gate, "--case", "sum").status == 1
    lab.write("gate/says", says)
    done = lab.run(scenario, *gate, "--budget", "8s")
    assert (done.status, "- sum failed out of" in done.stdout) == (status, status == 3), done


def test_a_base_that_does_not_fit_is_said_to_be_what_was_left_out(lab, gate):
    scenario = ctest(lab, {"sum": ENDLESS})
    lab.write("change.patch", diff("sum.sh", f"{ENDLESS}\n", "true\n"))
    done = lab.run(scenario, *gate, "--patch", "change.patch", "--budget", "8s")
    assert (done.status, "t on x86_64, without the change: sum" in done.stdout) == (3, True), done


def test_a_suite_that_cannot_be_listed_keeps_its_cases(lab):
    scenario = suite_of_scripts(lab, "automake", {"good": "true", "waits": ENDLESS})
    lab.run(scenario, "--skip-case", "*waits*")
    done = lab.run(scenario, "--budget", "10s")
    assert (done.status, list(outcomes(done.check()).values())) == (3, ["passed"]), done


@pytest.mark.parametrize(
    "where", ["build: {}\nchecks: {{name: a, run: 'true'}}", "checks: {{name: a, run: {}}}"]
)
def test_a_build_or_command_that_does_not_fit_is_no_pass(lab, where):
    done = lab.run(f"targets: x86_64\n{where.format(ENDLESS)}", "--budget", "3s")
    assert (done.status, done.results["unreached"]) == (3, ["a x86_64"]), done
    assert "INCOMPLETE" in done.stdout and "a x86_64: all of it" in done.stdout


def test_a_run_that_fits_is_an_ordinary_one(lab, gate):
    done = lab.run(ctest(lab, {"benchmark": "true", "quick": "true"}), *gate, "--budget", "1h")
    assert (done.status, outcomes(done.check())) == (0, {"benchmark": "passed", "quick": "passed"}), done
    assert "--budget: `soon`" in lab.run("s.yaml", "--budget", "soon").stderr


def test_progress_tells_the_cases_done_the_failures_and_what_is_running(lab, gate):
    scripts = {"bad": "false", "good": "true", "waits": "until test -e /gate/open; do sleep 0.1; done"}
    program = f"""
        from contextlib import contextmanager
        from pathlib import Path
        from lab import api

        class Shown(api.Progress):
            @contextmanager
            def doing(self, label, brief=False):
                yield lambda text: (print(text), "running waits" in text and Path("gate/open").touch())

        options = api.Options(mounts={{"gate": Path("gate")}})
        api.run({ctest(lab, scripts)!r}, options=options, progress=Shown())
        """
    lab.command = [lab.command[0], lab.write("shown.py", program)]
    assert re.search(r"^2 of 3 cases done, 1 failed \(bad\), running waits$", lab().stdout, re.M)


def test_the_meson_tests_that_did_not_run_are_listed(lab):
    tests = {"quick": "true", "endless": ENDLESS, "last": "true"}
    lines = (
        f"test('{name}', find_program('sh'), args: ['-c', '{script}'], timeout: 0, is_parallel: false)\n"
        for name, script in tests.items()
    )
    lab.write("p/meson.build", f"project('p')\n{''.join(lines)}")
    lab.run("p", "--target", "x86_64", "--dry-run")
    done = lab.run("p", "--target", "x86_64", "--budget", "20s")
    assert outcomes(done.check()) == {"p.quick": "passed", "p.endless": "skipped", "p.last": "skipped"}, done


@pytest.mark.parametrize("parallel", ["true", "false"])
def test_a_meson_test_that_fails_in_time_fails_the_run(lab, parallel):
    lines = (
        f"test('{name}', find_program('sh'), args: files('{name}'), timeout: 0, is_parallel: {parallel})\n"
        for name in ("sum", "endless")
    )
    files = {"meson.build": f"project('p')\n{''.join(lines)}", "sum": "true", "endless": ENDLESS}
    # The first failure on a machine fetches Debian's list of files.
    run_change(lab, files, {"sum": "echo wrong sum; false"}, "--skip-case", "p.endless")
    done = lab.run("p", "--base", "main", "--target", "x86_64", "--budget", "25s")
    assert (done.status, cases(done)["p.sum"]) == (1, "regressed"), done
    assert cases(done, "reason")["p.sum"] == "wrong sum (exit status 1)"
    assert done.check(side="patched")["verdict"] == "regressed"


def test_a_regression_is_kept_and_confirmed_where_make_cannot_choose_its_tests(lab):
    makefile = "all:\ncheck: a b\na:\n\tsh sum.sh\nb:\n\tsh endless.sh\n"
    files = {"Makefile": makefile, "sum.sh": "true", "endless.sh": ENDLESS}
    run_change(lab, files, {"sum.sh": "false"}, "--dry-run")
    done = lab.run("p", "--base", "main", "--target", "x86_64", "--budget", "25s")
    assert (done.status, cases(done)["sh sum.sh"]) == (1, "regressed"), done
    assert list(done.folder.glob("logs/checks/tests/*patched*.try2.log"))


def test_the_make_tests_that_did_not_run_are_listed(lab):
    for name, script in {"quick": "true", "endless": ENDLESS, "last": "true"}.items():
        lab.write(f"p/{name}.sh", script)
    lab.write("p/Makefile", b"all:\ncheck:\n\tsh quick.sh\n\tsh endless.sh\n\tsh last.sh\n")
    lab.run("p", "--target", "x86_64", "--dry-run")
    done = lab.run("p", "--target", "x86_64", "--budget", "10s")
    left = dict.fromkeys(("sh endless.sh", "sh last.sh"), "skipped")
    assert outcomes(done.check()) == {"sh quick.sh": "passed", **left}, done
    assert "no time for 2 cases" in done.stdout
    lab.write("p/Makefile", b"all:\ncheck:\n\tfor t in quick endless last; do sh $$t.sh; done\n")
    assert "no time for at least 1 case" in lab.run("p", "--target", "x86_64", "--budget", "10s").stdout
