"""A failure's cause is the software's own message."""

import subprocess

import pytest

from lab.checks.suites.parsing import Output, failure
from tests.projects.changes import CMAKE, PASSES, cases, run_change, run_folder
from tests.support import diff

SCENARIO = """
    sources: {s: {path: s}}
    targets: aarch64/neoverse-n1
    build:
      - $HOSTCC -shared -fPIC $SRC/s/one.c -o libone.so
      - $CC $SRC/s/load.c -o load && cp $SRC/s/CTestTestfile.cmake .
    checks:
      - {name: load, run: ./load}
      - {name: python, run: "python3 -c 'int(\\"x\\")'"}
      - {name: ctest, suite: {format: ctest, run: ctest}}
"""
LOAD = """
    #include <dlfcn.h>
    #include <stdio.h>
    int main(void) { return !dlopen("./libone.so", RTLD_NOW) && printf("error: %s\\n", dlerror()); }
"""


def test_commands_and_ctest_show_their_own_errors(lab):
    lab.write("s/one.c", "int one;")
    lab.write("s/load.c", LOAD)
    judged = "set_tests_properties(sign PROPERTIES PASS_REGULAR_EXPRESSION GOOD)"
    lab.write("s/CTestTestfile.cmake", f'add_test(sign echo "wrong sign: got 253")\n{judged}')
    done = lab.run(SCENARIO)
    assert done.check("python")["reason"].startswith("ValueError: invalid literal"), done
    assert done.check("ctest")["cases"][0]["reason"].endswith(
        "253 (Required regular expression not found. Regex=[GOOD])"
    )
    assert done.check("load")["outcome"] == "failed"
    assert "/build/libone.so is there, but it is a library for x86_64" in done.stdout.splitlines()[1]


def test_the_line_that_ctest_forbids_is_the_cause(lab):
    judged = 'set_tests_properties(t PROPERTIES FAIL_REGULAR_EXPRESSION "LEAK of [0-9]+")'
    lab.write("s/CTestTestfile.cmake", f"add_test(t cat output)\n{judged}")
    lab.write("s/output", "no error so far\nLEAK of 48 bytes\na\nb\nc\n")
    check = "{name: t, suite: {format: ctest, run: cd $SRC/s && ctest}}"
    done = lab.run(f"sources: {{s: {{path: s}}}}\ntargets: x86_64\nchecks: {check}")
    assert done.check()["cases"][0]["reason"].startswith("LEAK of 48 bytes ("), done


def test_the_last_of_a_chain_of_exceptions_is_shown(lab):
    code = "def test():\n  try:\n    {}['a']\n  except KeyError:\n    raise ValueError('no ' + 'setting')\n"
    lab.write("s/test_it.py", code)
    check = "{name: t, pytest: $SRC/s}"
    done = lab.run(f"sources: {{s: {{path: s}}}}\ntargets: x86_64\npip: pytest\nchecks: {check}")
    assert "ValueError: no setting" in done.check()["cases"][0]["excerpt"], done


def test_a_message_in_numpys_form_is_shown_with_its_figures(lab):
    message = "\\nNot equal to tolerance\\n\\nMismatched elements: %d / 9\\nMax difference: 0.5"
    lab.write("s/test_it.py", f"def test():\n  raise AssertionError('{message}' % 2)\n")
    check = "{name: t, pytest: $SRC/s}"
    done = lab.run(f"sources: {{s: {{path: s}}}}\ntargets: x86_64\npip: pytest\nchecks: {check}")
    (case,) = done.check()["cases"]
    assert case["reason"].endswith("tolerance; Mismatched elements: 2 / 9; Max difference: 0.5"), done
    assert " Mismatched elements: 2 / 9" in case["excerpt"], done


@pytest.mark.parametrize("kind", ["suite: {format: make, run: make check}", "run: sh t.sh"])
@pytest.mark.parametrize(
    ("added", "cause"),
    [
        ("echo n=7: max error 0.25 exceeds bound", "n=7: max error 0.25 exceeds bound (exit status 1)"),
        ("echo error: it is singular", "error: it is singular"),
        (":", "it printed no error that base does not print too (exit status 1)"),
    ],
)
def test_a_line_that_base_prints_when_it_passes_is_no_cause(lab, kind, added, cause):
    old = "echo error: it is singular\nseq -f 'n=%.0f: max error 0 within bound' 40\n"
    lab.write("s/t.sh", old)
    lab.write("s/Makefile", "check:\n\tsh t.sh\n")
    lab.write("change.patch", diff("t.sh", old, f"{added}\n{old}exit 1\n"))
    scenario = (
        f"sources: {{s: {{path: s}}}}\ntargets: x86_64\nbuild: cp $SRC/s/* .\nchecks: {{name: t, {kind}}}"
    )
    done = lab.run(scenario, "--patch", "change.patch")
    assert f"that ran: {cause}" in done.stdout.splitlines()[1], done


def test_a_case_is_not_given_the_backtrace_of_another(lab):
    lab.write("s/t.c", "int main(int n, char **a) { if (n > 1) return *a[n]; __builtin_abort(); }")
    lab.write("s/CTestTestfile.cmake", "add_test(aborts t)\nadd_test(reads t null)")
    done = lab.run("""
        sources: {s: {path: s}}
        targets: x86_64
        build: $CC -g $SRC/s/t.c -o t; cp $SRC/s/*.cmake .
        checks: {name: t, suite: {format: ctest, run: ctest}}
    """)
    aborts, _, reads = done.stdout.partition("  t: reads fails")
    assert "The backtrace of one of the 2 cases that crashed" in aborts, done
    assert "SIGSEGV" in reads and "| #0" not in reads, done


@pytest.mark.parametrize(
    ("printed", "signal", "reason"),
    [
        ("checking\nsum: expected 3, got 4\nbye", None, "sum: expected 3, got 4 (it ended)"),
        ("cannot open it\nmax error: 0.0\ntest_error ... ok", None, "cannot open it (it ended)"),
        ("max error: 0.5", None, "max error: 0.5 (it ended)"),
        (
            "bad: no valid key, failing\n3 Tests 1 Failures\nFAIL",
            None,
            "bad: no valid key, failing (it ended)",
        ),
        ("t.c:9:sum:FAIL: too low\nt.c:12:error:PASS\nFAIL", None, "t.c:9:sum:FAIL: too low (it ended)"),
        ("AssertionError: \nArrays differ\n x: 1", None, "AssertionError: Arrays differ (it ended)"),
        ("v1.0\n\nf(1) is 7, want 2", None, 'it printed "v1.0 / f(1) is 7, want 2" (it ended)'),
        ("got -22\n\nini: error: no number", None, 'it printed "got -22 / ini: error: no number" (it ended)'),
        ("all is well\n" * 5, None, "it ended"),
        ("error: no file, as wanted\n[PASS] a\n[FAIL] b: got 0", None, "[FAIL] b: got 0 (it ended)"),
        ("got 1, expected 2\n1 of 31 tests failed", None, "got 1, expected 2 (it ended)"),
        (
            "--- expected\n+++ out\n@@ -1,2 +1,2 @@\n same\n-sum 5\n+sum 7",
            None,
            "the output differs: `-sum 5` `+sum 7` (it ended)",
        ),
        (
            "t: t.c:3: main: Assertion `a' failed.",
            "SIGABRT",
            "t: t.c:3: main: Assertion `a' failed. (it ended)",
        ),
        (
            "error: no file, as wanted\n" + "step ok\n" * 9 + "f(3) is 7, want 6",
            None,
            "error: no file, as wanted … f(3) is 7, want 6 (it ended)",
        ),
        ("max error 0.1\n" * 40 + "row 40 diverged", None, "row 40 diverged (it ended)"),
        ("got 1, expected 2\nrunning b\nrunning c", None, "got 1, expected 2 (it ended)"),
        ("running\n" * 9 + "f(3) is 7", None, 'it last printed "f(3) is 7" (it ended)'),
        (
            "t.cc:5: Failure\nExpected equality of these values:\n  f(1)\n    Which is: 3\n  4\n\nbye",
            None,
            "t.cc:5: Failure Expected equality of these values: f(1) (which is 3) and 4 (it ended)",
        ),
        (
            "the sum is 7\nTraceback (most recent call last):\n  File\nsubprocess.CalledProcessError: ./t: 1",
            None,
            "the sum is 7; subprocess.CalledProcessError: ./t: 1 (it ended)",
        ),
        (
            "it fails above 1e-12\nx= 1.5 error 3.1e-08 LARGE\n" + "x=12.5 error 0.0e+00 ok\n" * 50 + "done",
            None,
            "x= 1.5 error 3.1e-08 LARGE (it ended)",
        ),
        ("case 1: ok\ncase 2: skipped\nsum is wrong\ncase 3:", None, "sum is wrong (it ended)"),
        (
            "name  max error  status\nexp 0.0 ok\nlog  1e-9  too large\nsin 0.0 ok\ncos 0.0 ok\n4 checked",
            None,
            'besides passes, it printed "name max error status / log 1e-9 too large / 4 checked" (it ended)',
        ),
        (
            "N = 6 passed the limit\nN = 7, ratio = 4e7\n"
            + "N = 8 passed the limit\n" * 40
            + "Note: The following floating-point exceptions are signalling: IEEE_DENORMAL\nSTOP 1",
            None,
            'besides passes, it printed "N = 7, ratio = 4e7" (it ended)',
        ),
        (
            "[BAD ] f(-1) is 255\n" + "[ OK ] error_path\n" * 9,
            None,
            'besides passes, it printed "[BAD ] f(-1) is 255" (it ended)',
        ),
        (
            "Traceback (most recent call last):\n  File\nKeyError: 2\n"
            "The above exception was the cause:\n\nTraceback (most recent call last):\n  File\n"
            "RuntimeError: no order 2",
            None,
            "RuntimeError: no order 2 (after KeyError: 2) (it ended)",
        ),
        (
            "n=6 passed\nn=7 ratio 0.25\n" + "n=8 passed\n" * 3 + "ERROR STOP 1",
            None,
            "n=7 ratio 0.25 (it ended)",
        ),
        ("max error 0.0 ok\n" * 9, None, "it ended"),
        (
            "residual = 0.25\n\nERROR STOP\n\nError termination. Backtrace:\n#0 0x7f in main\n\tat t.f90:1",
            None,
            "residual = 0.25 (it ended)",
        ),
        ("error: as this test expects", "SIGSEGV", "it ended"),
    ],
)
def test_a_message_counts_only_if_it_can_be_why_the_test_ended(printed, signal, reason):
    assert failure("t", printed, ending="it ended", signal=signal).reason == reason


@pytest.mark.parametrize("before", [0, 10_000])
def test_a_failure_is_found_under_the_progress_that_follows_it(before):
    printed, message = Output(), "test_k, line 4: EXPECT(i == 1) failed"
    for line in (*map(str, range(before)), message, "FAIL k", *map(str, range(2000))):
        printed.add(line)
    case = failure("t", str(printed), exit_status=1)
    assert (case.reason, message in case.excerpt) == (f"{message} (exit status 1)", True)


def test_an_exception_of_any_name_outranks_pips_summary():
    lines = ["Traceback (most recent call last):", '  File "setup.py", line 2', "    setup()"]
    lines += ["pkg.InvalidVersion: '1-g'", "error: subprocess-exited-with-error"]
    assert failure("t", "".join(f"  {line}\n" for line in lines)).reason == "pkg.InvalidVersion: '1-g'"


def test_a_message_that_starts_on_the_next_line_is_a_part_of_the_cause(lab):
    lab.write("s/test_it.py", 'def test_it():\n    raise AssertionError("\\nArrays differ\\nin all")\n')
    done = lab.run("""
        sources: {s: {path: s}}
        targets: x86_64
        checks: {name: t, pytest: $SRC/s}
    """)
    assert done.check("t")["cases"][0]["reason"] == "AssertionError: Arrays differ; in all", done


def test_pytest_shows_what_a_failed_child_said(lab):
    child = "subprocess.run('echo sum is $((3 + 4)); false', shell=True, check=True, capture_output=True)"
    lab.write("s/test_it.py", f"import subprocess\ndef test_it():\n    {child}\n")
    done = lab.run("sources: {s: {path: s}}\ntargets: x86_64\nchecks: {name: t, pytest: $SRC/s}")
    assert cases(done, "reason")["test_it.py::test_it"].startswith("sum is 7; subprocess.Called"), done


def test_a_build_fails_by_its_tools_message_and_not_by_makes(lab):
    makefile = "u: t\n\t$(CC) -o u t\ncheck: u\n\t./u\n"
    done = run_folder(lab, {"t.c": PASSES, "Makefile": makefile})
    assert "cannot use executable file" in done.stdout.splitlines()[1], done


def test_a_library_that_the_linker_passes_over_is_said_to_be_another_cpus(lab):
    lab.write("p/one.c", "int one;")
    subprocess.run("cc -c one.c && ar rc libone.a one.o", shell=True, check=True, cwd=lab.folder / "p")
    lab.write("p/t.c", PASSES)
    scenario = """
        sources: {p: {path: p}}
        targets: aarch64/neoverse-n1
        build: $CC $SRC/p/t.c -L$SRC/p -lone
        checks: {name: t, run: ./a.out}
    """
    assert "libone.a is there, but it was built for another CPU" in lab.run(scenario).stdout.splitlines()[1]


@pytest.mark.parametrize(("broken", "verdict", "status"), [(1, "regressed", 1), (0, "fixed", 0)])
def test_a_file_that_cannot_be_imported_stands_for_its_tests(lab, broken, verdict, status):
    texts = ["value = 1\n", "value = 1\n"]
    texts[broken] = "other = 1\n"
    project = {"pyproject.toml": "[project]\nname = 'm'\nversion = '1'\n", "m.py": texts[0]}
    project["tests/test_m.py"] = "from m import value\ndef test_value():\n    assert value\n"
    done = run_change(lab, project, {"m.py": texts[1]})
    assert (done.status, cases(done)["tests/test_m.py"]) == (status, verdict), done
    again = lab(
        "repro",
        done.folder,
        "--side",
        ("base", "patched")[broken],
        "--case",
        "tests/test_m.py",
        "--out",
        "again",
    )
    assert ": ImportError: cannot import name 'value'" in again.stdout and again.status == 1, again


def test_an_import_or_a_test_of_one_cpu_does_not_deny_that_the_other_ran(lab):
    arm = "import platform\nif platform.machine() == 'aarch64':\n"
    lab.write("s/test_import.py", f"{arm}    raise OSError('no kernel')\ndef test_it(): pass\n")
    lab.write("s/test_own.py", f"{arm}    def test_arm(): assert 1 == 2\n")
    done = lab.run("""
        sources: {s: {path: s}}
        packages: [python3-pytest]
        targets: [x86_64, aarch64/neoverse-n1]
        checks: {name: t, pytest: $SRC/s}
    """)
    assert "test_import.py` fails only on aarch64/neoverse-n1 (1 of 2 cells)" in done.stdout, done
    assert "test_arm` fails on aarch64/neoverse-n1, the only cell that ran it" in done.stdout, done


def test_a_test_whose_fixture_failed_says_so(lab):
    lines = ["add_test(start false)", "set_tests_properties(start PROPERTIES FIXTURES_SETUP db)"]
    lines += ["add_test(query true)", "set_tests_properties(query PROPERTIES FIXTURES_REQUIRED db)"]
    done = run_folder(lab, {"CMakeLists.txt": "\n".join(["project(p NONE)", "enable_testing()", *lines])})
    assert cases(done, "reason")["query"] == "not run, since start failed", done


def test_a_silent_crash_is_not_shown_with_another_cases_output(lab):
    tests = 'add_test(says sh -c "echo error: too small; false")\nadd_test(mute false)\n'
    cmake = CMAKE.replace("add_executable", f"{tests}add_executable")
    done = run_folder(lab, {"CMakeLists.txt": cmake, "t.c": "int main(void) { return *(volatile int *)0; }"})
    crash = done.stdout.partition("\n  tests: t fails")[2].partition("repeat:")[0]
    assert "SIGSEGV" in crash and "too small" not in crash, done
    assert cases(done, "reason")["mute"] == "it failed, and printed nothing"


def test_a_crash_in_a_googletest_program_is_one_crash(lab):
    test = "#include <gtest/gtest.h>\nint *volatile none;\nTEST(A, B) { *none = 1; }\n"
    cmake = CMAKE.replace("p C", "p CXX").replace("t.c", "t.cc") + "find_package(GTest REQUIRED)\n"
    cmake += "target_link_libraries(t GTest::gtest_main)\n"
    shown = run_folder(lab, {"CMakeLists.txt": cmake, "t.cc": test}).stdout
    assert "A_B_Test::TestBody" in shown, shown
    assert "cases that crashed" not in shown and "LAB_CASE" not in shown, shown
