"""Cases from a Makefile's recipes and from Automake's results."""

import subprocess
from shutil import which

import pytest

from lab.checks.suites import frameworks
from lab.checks.suites.automake import read_printed, read_results
from lab.checks.suites.make import HOOK, hook_env, read_make
from tests.support import need


def outcomes(parsed):
    return {name: case.outcome for name, case in parsed.cases.items()}


@pytest.fixture
def make(tmp_path):
    need(which("make"), "make")
    for file in (*HOOK.iterdir(), *frameworks.HOOK.iterdir()):
        text = file.read_text().replace("/lab/in/make", str(tmp_path))
        (tmp_path / file.name).write_text(text.replace("/lab/in/frameworks", str(tmp_path)))
    env = [
        f"{name}={value}".replace("/lab/in/make", str(tmp_path))
        for name, value in hook_env("%", "recipe.sh").items()
    ]
    (tmp_path / "t").write_text('#!/bin/sh\nprintf "no newline"; exit $1\n')
    (tmp_path / "t").chmod(0o755)

    def run(makefile):
        (tmp_path / "Makefile").write_text(makefile)
        command = ["env", *env, "make", "-k", "check"]
        done = subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return done.returncode, outcomes(read_make(done.stdout.splitlines()))

    return run


@pytest.mark.parametrize(
    ("makefile", "status", "cases"),
    [
        (
            "check: a b\na:\n\t./t 1\nb:\n\techo b\n\t@X=1 ./t 0\n",
            2,
            {"./t 1": "failed", "X=1 ./t 0": "passed"},
        ),
        (
            "check:\n\t./t 0\n\t./t 0\n\t-./t 1\n",
            0,
            {"./t 0": "passed", "./t 0 #2": "passed", "./t 1": "xfailed"},
        ),
        ("check:\n\t./t 0 > o\n\tcmp o t\n", 2, {"./t 0 > o": "passed", "cmp o t": "failed"}),
        ("check:\n\t$(MAKE) below\nbelow:\n\t./t $(shell echo 3)\n", 2, {"./t 3": "failed"}),
        (".POSIX:\ncheck:\n\t./t 1; ./t 0\n", 2, {"./t 1": "failed"}),
        (".ONESHELL:\ncheck:\n\tx=4\n\t./t $$x\n", 2, {"./t 4": "failed"}),
        ("check:\n\tcp t built\n", 0, {}),
        ("check:\n", 0, {}),
        ("check:\n\tbase=`echo tests/t.o | sed 's|o$$||'`; cp t built\n", 0, {}),
        ("check:\n\t./t \\\n\t  0\n", 0, {"./t 0": "passed"}),
        (".SHELLFLAGS = -ec\ncheck:\n\tcp t built\n", 0, {}),
        (".SHELLFLAGS = -ec\ncheck:\n\t./t 1; ./t 0\n", 2, {"./t 1": "failed"}),
        (
            "SHELL = bash\n.SHELLFLAGS := -o pipefail -c\ncheck:\n\t./t 1 | cat\n",
            2,
            {"./t 1": "failed"},
        ),
        ("check:\n\tfor n in 1 0; do ./t $$n; done\n", 0, {"./t 1": "failed", "./t 0": "passed"}),
        ("check:\n\tfor n in; do ./t $$n; done\n", 0, {}),
        ("check:\n\t./t 1 2>&1 | tee log\n", 0, {"./t 1": "failed"}),
        ("check:\n\t./t 1 && echo PASS || echo FAIL\n", 0, {"./t 1": "failed"}),
        ("check:\n\tif ./t 1; then echo PASS; else echo FAIL; fi\n", 0, {"./t 1": "failed"}),
        ("check:\n\tfor n in 77 0; do A='a b' ./t $$n; done\n", 0, {"./t 77": "skipped", "./t 0": "passed"}),
        ("check:\n\t./t 0 | cmp - t\n", 2, {"./t 0": "failed"}),
        ("check:\n\t./t 0 < t; ./t 0 < Makefile\n", 0, {"./t 0 < t": "passed", "./t 0 < Makefile": "passed"}),
        ("check:\n\tmkdir d; cd d && ../t 0\n", 0, {"../t 0 (in d)": "passed"}),
        ("check:\n\t./t 0 $(shell mktemp -u -p /tmp)/out\n", 0, {"./t 0 $TMP/out": "passed"}),
        ("check:\n\techo './t 1; x' \"$$(echo a; echo ./t)\" > /dev/null; ./t 0\n", 0, {"./t 0": "passed"}),
        ("check:\n\t./t 0 & wait\n", 0, {"./t 0 & wait": "passed"}),
        ('check:\n\ttest "`./t 0`" = a\n', 2, {'test "`./t 0`" = a': "failed"}),
        ("check:\n\t[ `echo a` = a ] || ./t 0\n", 0, {}),
        ('check:\n\tA=1; test -n "`./t 0`" || $$A/b\n', 0, {'A=1; test -n "`./t 0`" || $A/b': "passed"}),
        # A failure that the recipe expects.
        ("check:\n\t./t 0; ! ./t 1\n", 0, {"./t 0": "passed", "./t 1": "passed"}),
        ("check:\n\t./t 3; test $$? = 3\n", 0, {"./t 3": "passed"}),
        ("check:\n\tif ./t 1; then echo bad; exit 1; fi\n", 0, {"./t 1": "passed"}),
        ("check:\n\t./t 1 | grep -q newline\n", 0, {"./t 1": "passed"}),
        ("check:\n\t./t 139 | grep -q newline\n", 0, {"./t 139": "failed"}),
    ],
)
def test_each_program_that_a_recipe_runs_is_a_case(make, makefile, status, cases):
    assert make(makefile) == (status, cases)


def test_automakes_results(tmp_path):
    stored = {"a": ["PASS"], "b": ["XPASS"], "c": ["SKIP"], "d": ["ERROR"], "tap": ["PASS", "FAIL", "PASS"]}
    for name, results in stored.items():
        (tmp_path / name).write_text("".join(f":test-result: {result}\n" for result in results))
    parsed = read_results({f"/build/tests/{name}.trs": tmp_path / name for name in stored}, {})
    assert list(outcomes(parsed).values()) == ["passed", "failed", "skipped", "failed", "failed"]
    assert next(iter(parsed.cases)) == "tests/a"


def test_the_harnesss_own_line_is_no_cause():
    printed = ["add gave 6", "FAIL a (exit status: 1)", "FAIL: a"]
    assert read_printed(printed, passed=False).cases["a"].reason == 'it printed "add gave 6" (exit status 1)'


def test_the_old_harness_is_not_confused_by_what_a_test_prints():
    printed = ["FAIL: mine", "PASS: a", "XFAIL: b"]
    assert outcomes(read_printed(printed, passed=True)) == {"a": "passed", "b": "xfailed"}
