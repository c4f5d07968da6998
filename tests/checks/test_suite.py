"""`suite` on real GoogleTest, CTest and TAP programs. $FAULTS switches the planted faults on."""

import pytest

TARGETS = ["x86_64", "aarch64/neoverse-n1"]
NONE = {"FAULTS": "none"}


@pytest.fixture(scope="module")
def run(run_data):
    return run_data("suites/scenario.yaml")


def failures(check):
    return {case["name"]: case["signal"] for case in check["cases"] if case["outcome"] == "failed"}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("name", "passed"), [("gtest", 68), ("ctest", 4), ("junit", 4), ("tap", 2)])
def test_the_fixed_twin_passes_case_by_case(run, target, name, passed):
    check = run.check(name, target=target, axes=NONE)
    assert (check["outcome"], check["metrics"]["passed"]) == ("passed", passed)
    assert len(check["cases"]) == passed + 2


@pytest.mark.parametrize("target", TARGETS)
def test_gtest_names_each_case_that_ends_the_process_and_runs_the_rest(run, target):
    check = run.check("gtest", target=target, outcome="failed")
    assert failures(check) == {
        "Kernel.Sums": None,
        "Kernel.Loads": "SIGSEGV",
        "Kernel.Quits": None,
        "Fixture.First": "SIGABRT",
        "Fixture.Second": "SIGABRT",
    }
    assert check["metrics"]["passed"] == 63
    assert "Which is: 5" in check["excerpt"]
    assert "Kernel_Loads_Test::TestBody" in check["backtrace"]


@pytest.mark.parametrize("target", TARGETS)
def test_the_other_formats_name_their_failures(run, target):
    ctest, junit, tap = (
        run.check(name, target=target, outcome="failed") for name in ("ctest", "junit", "tap")
    )
    assert failures(ctest) == {"sums (f32)": None, "loads": "SIGSEGV"}
    assert list(failures(junit)) == ["sums (f32)", "loads"]
    assert "2 + 2 gave 5" in ctest["excerpt"] and "2 + 2 gave 5" in junit["excerpt"]
    assert list(failures(tap)) == ["sums"]
    assert "planned 4 tests and ran 3 (killed by SIGSEGV)" in tap["reason"]


def test_a_crash_after_the_last_case_fails_the_suite(run):
    check = run.check("exit", target="x86_64")
    assert (check["outcome"], check["signal"], failures(check)) == ("failed", "SIGABRT", {})


def test_a_time_out_names_the_case_that_hung_and_counts_those_that_never_ran(run):
    check = run.check("hang", target="x86_64")
    assert (list(failures(check)), check["metrics"]["not_run"]) == (["Kernel.Hangs"], 64)


def test_a_suite_that_finds_no_test_fails(run):
    empty = [*run.checks("empty", target="x86_64"), run.check("no-ctest", target="x86_64")]
    assert [(check["outcome"], check["reason"]) for check in empty] == [
        ("failed", "the suite found no test")
    ] * 3


def test_the_users_own_filter_holds(run):
    assert [case["name"] for case in run.check("filtered", target="x86_64")["cases"]] == [
        "Kernel.Starts",
        "Kernel.Sums",
    ]


def test_a_script_that_takes_no_options_still_names_its_crash(run):
    check = run.check("piped", target="x86_64")
    assert failures(check) == {"Kernel.Loads": "SIGSEGV"}
    assert "could not list this suite" in check["notes"][0]


def test_case_runs_one_alone(run):
    chosen = ["--check=[gc]test", "--set=FAULTS=load", "--case=Kernel.Sums", "--case=sums (f32)"]
    one = run.lab.run("suites/scenario.yaml", "--target=x86_64", *chosen)
    assert one.status == 0, one
    assert [[case["name"] for case in check["cases"]] for check in one.checks()] == [
        ["Kernel.Sums"],
        ["sums (f32)"],
    ]
    assert "[ RUN      ] Kernel.Loads" not in one.log(one.check("gtest"))


def test_the_second_test_of_one_name_is_a_case_of_its_own(lab):
    lab.write(
        "s/CMakeLists.txt", "project(x NONE)\nenable_testing()\nadd_subdirectory(a)\nadd_subdirectory(b)\n"
    )
    lab.write("s/a/CMakeLists.txt", "add_test(basic false)\n")
    lab.write("s/b/CMakeLists.txt", 'add_test(basic sh -c "exit $STATUS")\n')
    scenario = """
        sources: {s: {path: s}}
        env: {STATUS: 0}
        change: {env: {STATUS: 1}}
        targets: x86_64
        build: cmake $SRC/s
        checks: {name: t, suite: {run: ctest, format: ctest}}
    """
    cases = lab.run(scenario).check(side="patched")["cases"]
    assert {c["name"]: c["verdict"] for c in cases} == {"basic": "still-failing", "basic #2": "regressed"}
    alone = lab.run(scenario, "--case", "basic #2").check(side="patched")
    assert (alone["verdict"], [case["name"] for case in alone["cases"]]) == ("regressed", ["basic #2"])


def test_a_case_that_no_suite_has_is_no_pass(run):
    assert run.lab.run("suites/scenario.yaml", "--target=x86_64", "--check=gtest", "--case=Typo").status > 1


def test_a_long_suite_is_split_across_idle_cores_with_the_same_results(run):
    whole = run.check("gtest", target="x86_64", outcome="failed")
    chosen = ["--target=x86_64", "--check=gtest", f"--set=FAULTS={whole['axes']['FAULTS']}"]
    split = run.lab.run("suites/scenario.yaml", *chosen, "--jobs=3")
    assert "splitting 69 cases across 3 cores" in split.log(split.check())
    assert [(c["name"], c["outcome"]) for c in split.check()["cases"]] == [
        (c["name"], c["outcome"]) for c in whole["cases"]
    ]
    assert split.check()["signature"] == whole["signature"]
