"""The readers of each suite format, on reports that are odd, cut short or damaged."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.checks.suites.benchdnn import Benchdnn, read_benchdnn, with_driver
from lab.checks.suites.ctest import Ctest, read_ctest
from lab.checks.suites.gtest import Gtest, read_gtest
from lab.checks.suites.junit import read_junit
from lab.checks.suites.parsing import MAX_EXCERPTS
from lab.checks.suites.pytest import Pytest, read_events
from lab.checks.suites.runner import takes_options, with_options
from lab.checks.suites.tap import read_tap

# In the format of the print statements of oneDNN 3.7's tests/benchdnn.
BENCHDNN = """\
create: --eltwise --alg=exp 16x16
oneDNN implementation: jit:sve_256
run: --eltwise --alg=exp 16x16
0:PASSED __REPRO: --eltwise --alg=exp 16x16
create: --eltwise --alg=tanh 16x16
oneDNN implementation: jit:sve_256
run: --eltwise --alg=tanh 16x16
[   8][DST][0:8] exp_f32:    0.761594 exp:    0.761594 got:         0.5 diff:0.261594 rdiff:0.343482
[   9][DST][0:9] exp_f32:    0.761594 exp:    0.761594 got:         nan diff:     nan rdiff:     nan
1:FAILED (errors:2 total:256) __REPRO: --eltwise --alg=tanh 16x16
2:SKIPPED (Data type not supported) __REPRO: --eltwise --dt=bf16 --alg=exp 16x16
3:MISTRUSTED __REPRO: --eltwise --alg=relu 1x1
4:UNIMPLEMENTED __REPRO: --eltwise --alg=mish 16x16
tests:5 passed:1 skipped:1 mistrusted:1 unimplemented:1 invalid_arguments:0 failed:2 listed:0
""".splitlines()
GTEST = """\
[==========] Running 2 tests from 1 test suite.
[----------] 2 tests from K
[ RUN      ] K.A
[       OK ] K.A (0 ms)
[ RUN      ] K.B
k.cc:3: Failure
[  FAILED  ] K.B, where GetParam() = 4 (12 ms)
[==========] 2 tests from 1 test suite ran. (12 ms total)
""".splitlines()
CTEST = """\
    Start 1: a
    Start 2: b.c
2/2 Test #2: b.c ..............................***Failed  Required regular expression not found. Regex=[ok
1/2 Test #1: a ................................   Passed    0.01 sec
50% tests passed, 1 tests failed out of 2
""".splitlines()
TAP = ["TAP version 14", "1..2", "    not ok 1 - inner", "ok 1 - a \\# skip b", "not ok 2", "# got 5"]
STREAMS = [(read_benchdnn, BENCHDNN), (read_gtest, GTEST), (read_ctest, CTEST), (read_tap, TAP)]


def outcomes(parsed):
    return {name: case.outcome for name, case in parsed.cases.items()}


@pytest.fixture
def junit(tmp_path):
    def read(data):
        (tmp_path / "r.xml").write_bytes(data)
        return read_junit({"r.xml": tmp_path / "r.xml"})

    return read


def test_benchdnn_says_which_kernel_was_wrong_and_by_how_much():
    parsed = read_benchdnn(BENCHDNN)
    assert list(outcomes(parsed).values()) == ["passed", "failed", "skipped", "skipped", "failed"]
    wrong = parsed.cases["--eltwise --alg=tanh 16x16"]
    assert wrong.reason == "2 of 256 values are wrong in jit:sve_256"
    assert wrong.metrics == {
        "impl": "jit:sve_256",
        "errors": 2,
        "total": 256,
        "max_diff": 0.261594,
        "max_rdiff": 0.343482,
    }
    assert parsed.problem is None


def test_benchdnn_names_the_problem_that_was_running_when_it_died():
    assert list(read_benchdnn(BENCHDNN[:7]).running) == ["--eltwise --alg=tanh 16x16"]


@pytest.mark.parametrize("word", ["--$D", "--${D}", '"--$D"', '--"$D"'])
def test_a_driver_that_a_variable_names_can_be_listed(tmp_path, word):
    script = f"./benchdnn --$OPTION {word} --batch=test_${{D}}_smoke"
    env = {"D": "conv", "OPTION": "canonical"}
    listing = Benchdnn(with_driver(script, env)).listing(tmp_path)
    assert listing.script == "./benchdnn --$OPTION --mode=L --conv --batch=test_${D}_smoke"
    assert with_driver(f"export D=ip; {script}", env) == f"export D=ip; {script}"


def test_benchdnn_gets_its_options_before_the_driver_and_its_problems_in_a_batch(tmp_path):
    runner = Benchdnn("cd tests && ./benchdnn --mode=C --conv --batch=shapes_basic")
    assert runner.listing(tmp_path).script == "cd tests && ./benchdnn --mode=L --conv --batch=shapes_basic"
    command = runner.command(["--conv --fast-ref=false ic1ih1", "--conv ic2ih2"], tmp_path, 1)
    assert command.script == "cd tests && ./benchdnn -v5 --mode=C --conv --batch=/lab/in/part/problems"
    assert (tmp_path / "problems").read_text().split("\n")[1].split() == [
        "--reset",
        "--fast-ref=true",
        "ic2ih2",
    ]
    assert Benchdnn("./benchdnn --mode=P --conv --batch=shapes_basic").listing(tmp_path) is None


def test_results_go_to_the_right_test():
    assert outcomes(read_gtest(GTEST)) == {"K.A": "passed", "K.B": "failed"}
    assert outcomes(read_ctest(CTEST)) == {"a": "passed", "b.c": "failed"}
    assert outcomes(read_tap(TAP)) == {"a # skip b": "passed", "test 2": "failed"}


@pytest.mark.parametrize(("read", "report"), STREAMS)
def test_a_report_cut_anywhere_before_its_last_result_is_not_whole(read, report):
    whole = read(report)
    assert whole.problem is None
    for length in range(len(report)):
        cut = read(report[:length])
        assert cut.problem or not cut.cases or outcomes(cut) == outcomes(whole)


@pytest.mark.parametrize(
    ("report", "problem"),
    [
        ("ok 1", "without a plan"),
        ("1..3\nok 1\nok 2", "planned 3 tests and ran 2"),
        ("1..3\nok 1\nok 2\nok 2", "test 2 more than once"),
        ("1..3\nok 2\nok 4\nok 1", "test 4, which is outside its plan"),
        ("1..2\nok 1\n1..1\nok 1\nok 2", "planned 2 tests and ran 1"),
        ("1..1\nok 1\nbail OUT! \\# 5", "bailed out: # 5"),
        ("1..1\nok 1\nBail out! no database", "bailed out: no database"),
    ],
)
def test_tap_that_breaks_its_plan_is_not_whole(report, problem):
    assert problem in read_tap(report.split("\n")).problem


@pytest.mark.parametrize(
    ("report", "name", "outcome"),
    [
        ("not ok 1 - a # SKIP no disk", "a", "skipped"),
        ("ok 1 - a # Skipped: no disk", "a", "skipped"),
        ("ok 1 - #SkIp", "test 1", "skipped"),
        ("ok 1 - bug #12 # SKIP", "bug #12", "skipped"),
        ("ok 1 - http://h/p#skip", "http://h/p#skip", "passed"),
        ("not ok 1 - http://h/p#todo", "http://h/p#todo", "failed"),
        ("not ok 1 - a # TODO later", "a", "xfailed"),
        ("ok 1 - a # TODO", "a", "skipped"),
        (r"not ok 1 - a \\# todo", "a \\", "xfailed"),
        (r"not ok 1 - a \\\# todo", r"a \# todo", "failed"),
        ("ok 1 - a # time=3ms", "a", "passed"),
        ("    ok 1\n    not ok 2 # TODO\n    1..2\nok 1 - a", "a", "xfailed"),
        ("    ok 1 # SKIP\n    1..1\nok 1 - a", "a", "skipped"),
        ("    ok 1 # SKIP\n    ok 2\n    1..2\nok 1 - a", "a", "passed"),
    ],
)
def test_tap_directives(report, name, outcome):
    parsed = read_tap(["1..1", *report.split("\n")])
    assert (outcomes(parsed), parsed.problem) == ({name: outcome}, None)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.permutations([1, 2, 3]), st.booleans())
def test_the_order_of_results_changes_no_name(order, plan_first):
    expected = {"same": "passed", "same #2": "failed", "same #3": "passed"}
    points = [f"{'not ' * (n == 2)}ok {n} - same" for n in order]
    tap = read_tap(["1..3", *points] if plan_first else [*points, "1..3"])
    assert (outcomes(tap), tap.problem) == (expected, None)
    results = [f"1/3 Test #{n}: same ...{'***Failed' if n == 2 else '   Passed'}  0.01 sec" for n in order]
    assert outcomes(read_ctest([*(f"  Start {n}: same" for n in order), *results])) == expected


def test_tap_streams_may_follow_one_another():
    parsed = read_tap(
        ["1..2", "ok 2", "ok 1", "not ok 1", "# why", "1..1", "TAP version 14", "1..0 # SKIP", "1..1", "ok"]
    )
    assert (list(parsed.cases), parsed.problem) == (["test 1", "test 2", "test 1 #2", "test 1 #3"], None)
    assert parsed.cases["test 1 #2"].reason == "why"


def test_ctest_keeps_the_listings_names_when_only_some_tests_run(tmp_path):
    runner = Ctest("ctest")
    listing = ["Test project /a", "  Test #1: t", "Test project /b", "  Test #1: t"]
    assert read_ctest(listing, runner.listed).listed == ["t", "t #2"]
    assert runner.command(["t #2"], tmp_path, 1).script == "ctest -R '^(t)$'"
    cut = read_ctest(["Test project /a", "Test project /b", "  Start 1: t"], runner.listed)
    assert list(cut.running) == ["t #2"]


def test_two_gtest_programs_may_share_a_name_and_a_repeat_is_one_test(tmp_path):
    assert list(read_gtest(GTEST * 2).cases) == ["K.A", "K.B", "K.A #2", "K.B #2"]
    assert list(read_gtest([*GTEST, "Repeating all tests (iteration 2) . . .", *GTEST]).cases) == [
        "K.A",
        "K.B",
    ]
    crashed = read_gtest([*GTEST[:3], *GTEST])
    assert (list(crashed.running), outcomes(crashed)) == (["K.A"], {})
    assert Gtest("./t").command(["K.A #2", "K.B"], tmp_path, 1).script == "./t --gtest_filter=K.B"
    assert Gtest("./t").command(["K.A #2"], tmp_path, 1).script == "./t --gtest_filter=K.A"


def test_pytest_tests_that_share_an_id_stay_apart(tmp_path):
    for folder, holds in (("a", False), ("b", True)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "test_it.py").write_text(f"def test_x(): assert {holds}")
    (tmp_path / "root").mkdir()
    plugin = Pytest((), True, tmp_path).command(None, tmp_path, 1).inputs["pytest"]
    env = {"OUT": str(tmp_path), "LAB_PYTEST_REPORT": "r", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    arguments = ["-p", "lab_pytest", "--import-mode=importlib", "--rootdir=root", "a", "b"]
    subprocess.run(
        [sys.executable, "-Bm", "pytest", *arguments],
        cwd=tmp_path,
        env=os.environ | env | {"PYTHONPATH": str(plugin)},
    )
    parsed = read_events(tmp_path / "r.jsonl")
    assert outcomes(parsed) == {"test_it.py::test_x": "failed", "test_it.py::test_x #2": "passed"}
    assert parsed.listed == list(parsed.cases)


def test_the_kernel_that_newer_benchdnn_adds_is_no_part_of_a_name(tmp_path):
    listed = ["--sdpa 1x2", "--sdpa --impl=ref 1x2", "--sdpa 3x4", "--sdpa 5x6"]
    unimplemented = "2:UNIMPLEMENTED (7 ms) __REPRO: --sdpa 3x4"
    report = [
        "create: 1x2",
        "0:PASSED (3 ms) __REPRO: --sdpa --impl=jit:sve 1x2",
        "create: --impl=ref 1x2",
        "1:FAILED (errors:1 total:2) (3 ms) __REPRO: --sdpa --impl=ref:any --impl=ref 1x2",
        "create: 3x4",
        unimplemented,
    ]
    parsed = read_benchdnn([*report, "create: 5x6"], listed=listed)
    assert [*parsed.cases, *parsed.running] == listed
    assert parsed.cases[listed[0]].metrics == {"impl": "jit:sve"}
    assert parsed.cases[listed[2]].reason == "unimplemented"
    recap = ["= Failed cases summary (--summary=no-failures to disable) =", report[3], "tests:3 passed:1"]
    assert list(read_benchdnn([*report, *recap]).cases) == listed[:3]
    older = ["create: --conv --impl=ref ic1", "0:PASSED __REPRO: --conv --impl=ref ic1"]
    assert list(read_benchdnn(older).cases) == ["--conv --impl=ref ic1"]
    assert Benchdnn("./benchdnn --sdpa 1x2").listing(tmp_path)


def test_tests_with_one_name_stay_apart_and_only_the_first_failures_keep_their_output():
    parsed = read_tap(["1..300", *["not ok - equal", "# got 5"] * 300])
    assert list(parsed.cases)[:2] == ["equal", "equal #2"]
    assert sum(case.excerpt is not None for case in parsed.cases.values()) == MAX_EXCERPTS
    assert {(case.reason, bool(case.signature)) for case in parsed.cases.values()} == {("got 5", True)}


REPORT = """<testsuites><testsuite name="s">
<testcase name="é" time="NaN"/><testcase classname="c" name="b"><error message="no">trace</error></testcase>
<testcase name="c"><skipped/></testcase><testcase name="d" status="notrun"/>
</testsuite></testsuites>"""


@pytest.mark.parametrize(
    "data",
    [
        REPORT.encode(),
        REPORT.encode("utf-16"),
        REPORT.replace("\n", "\r\n").encode("utf-8-sig"),
        b'\n<?xml version="1.0"?>' + REPORT.replace("trace", "\x1b[31mtrace\x00").encode(),
    ],
)
def test_junit_as_runners_really_save_it(junit, data):
    parsed = junit(data)
    assert outcomes(parsed) == {"s.é": "passed", "c.b": "failed", "s.c": "skipped", "s.d": "skipped"}
    assert (parsed.problem, parsed.cases["c.b"].excerpt) == (None, "trace")


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "damaged report, r.xml"),
        (b'<testsuite><testcase name="a"/>', "damaged report, r.xml"),
        (b'<!DOCTYPE x [<!ENTITY a "b">]><testsuite/>', "declares entities"),
        (b'<testsuite errors="1"><testcase name="a"/></testsuite>', "belong to no test"),
    ],
)
def test_a_junit_report_that_cannot_be_trusted(junit, data, problem):
    assert problem in junit(data).problem


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data())
def test_shuffled_and_damaged_reports_never_break_a_reader(data):
    read, report = data.draw(st.sampled_from(STREAMS))
    line = st.sampled_from(report)
    spliced = st.builds(
        lambda a, cut, text, b: a[:cut] + text + b[cut:], line, st.integers(0, 60), st.text(max_size=3), line
    )
    parsed = read(data.draw(st.lists(line | spliced, max_size=20)))
    assert all(case.reason and case.signature for case in parsed.cases.values() if case.outcome == "failed")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, len(REPORT)), st.integers(0, 20), st.binary(max_size=4))
def test_damaged_junit_never_breaks_the_reader(tmp_path_factory, at, length, insert):
    path = tmp_path_factory.getbasetemp() / "fuzzed.xml"
    path.write_bytes(REPORT.encode()[:at] + insert + REPORT.encode()[at + length :])
    assert len(read_junit({"r.xml": path}).cases) <= 4


@pytest.mark.parametrize(
    "script",
    [
        "echo",
        "cd / && echo \\\n  -e\n",
        "# why\nexport A='x; y'\nB=1 echo",
        'for i in 1; do echo "$@"; done | cat',
    ],
)
def test_options_reach_the_test_program_as_text(script):
    assert takes_options(script)
    ran = subprocess.run(["bash", "-c", with_options(script, ["a;$b", "*"])], capture_output=True, text=True)
    assert ran.stdout.split() == ["a;$b", "*"]


@pytest.mark.parametrize(
    "script", ["./a | tee log", "./a && ./b", "./a\n./b", "./a # all", "./a > log", "(./a)"]
)
def test_options_are_not_added_where_they_could_reach_another_program(script):
    assert not takes_options(script)
