"""What makes a failure the one that base has. These are pure, and need no sandbox."""

import base64
import random
import string
import uuid

import pytest

from lab.logs.moved_lines import MovedLines
from lab.results import symptoms
from lab.results.model import BuildResult, Case, CheckResult, Symptoms
from lab.results.verdict import judge


def judged(base, patched, moved=None, **options):
    """Each side is what it prints, or a list with what each try prints."""
    tries = [
        CheckResult(name="c", target="t", side=side, outcome="failed", symptoms=(Symptoms(text, **options),))
        for side, texts in (("base", base), ("patched", patched))
        for text in ([texts] * 3 if isinstance(texts, str) else texts)
    ]
    return judge(tries, moved=moved or MovedLines())[1]


@pytest.mark.parametrize(
    ("base", "patched", "difference"),
    [
        ("FAIL t.c:6", "FAIL t.c:6\nFAIL t.c:7", "+ FAIL t.c:7"),
        ("FAIL", "FAIL\nFAIL", "+ FAIL"),
        ("got 5", "got 6", "- got 5\n+ got 6"),
        ("out[3]: wrong", "out[4]: wrong", "- out[3]: wrong\n+ out[4]: wrong"),
        ("no a/x.h", "no b/x.h", "- no a/x.h\n+ no b/x.h"),
        ("bad at 0x1p-3", "bad at 0x3p-3", "- bad at 0x1p-3\n+ bad at 0x3p-3"),
        ("got 0x4000000000", "got 0x7fffffffff", "- got 0x4000000000\n+ got 0x7fffffffff"),
        ("wrong on process 1", "wrong on process 3", "- wrong on process 1\n+ wrong on process 3"),
        ("sum 0x123456789", "sum 0x123456780", "- sum 0x123456789\n+ sum 0x123456780"),
        ("FAIL a\nb ok", "FAIL a", "- b ok"),
        ("a\nFAIL\nb\nok", "a\nok\nb\nFAIL", "The same lines come in another order:\n  a\n- FAIL\n+ ok"),
        ("got 5", ["got 71", "got 902", "got 13"], "- got 5\n+ got 71"),
        (
            ["seed 11 got 5", "seed 73 got 5"],
            ["seed 4 got 6", "seed 9 got 6"],
            "- seed 11 got 5\n+ seed 4 got 6",
        ),
        (["off by 1e-7", "off by 3e-7"], ["off by 800", "off by 2e3"], "+ off by 800"),
        (["off by 1e-7", "off by 3e-7"], "off by nan", "- off by 1e-7\n+ off by nan"),
        (["FAIL t.c:6", "FAIL t.c:6\nFAIL t.c:9"], "FAIL t.c:6\nFAIL t.c:7", "+ FAIL t.c:7"),
    ],
)
def test_any_steady_difference_is_shown(base, patched, difference):
    record = judged(base, patched)
    assert (record.verdict, record.difference) == ("failing-differently", difference)


def noise(draw):
    name = "".join(draw.choices(string.ascii_letters + string.digits, k=6))
    jobs = [f"worker {n} is done" for n in range(6)]
    draw.shuffle(jobs)
    return [
        f"error: cannot parse /tmp/data.{name}",
        f"session {uuid.UUID(int=draw.getrandbits(128))} key {base64.b64encode(draw.randbytes(13)).decode()}",
        f"residual {draw.gauss(0, 1e-4):g} at {draw.randrange(10**9)}",
        *(f"step {n} took {draw.randint(1, 2)}" for n in range(40)),
        *(f"polled {draw.randrange(10**6)}" for _ in range(draw.randint(1, 60))),
        *jobs,
    ]


def test_what_varies_by_itself_is_no_difference_and_hides_none():
    for seed in range(25):
        draw = random.Random(seed)
        base, patched = (["\n".join(noise(draw)) for _ in range(3)] for _ in range(2))
        assert judged(base, patched).verdict == "still-failing", seed
        for old, new in (("cannot parse", "cannot open"), ("step 7 took", "step 7 FAILED after")):
            worse = judged(base, [text.replace(old, new) for text in patched])
            assert worse.verdict == "failing-differently" and new in worse.difference, seed


def test_what_is_steady_on_each_side_by_accident_is_no_difference():
    text = "==%d== bad read at 0x7f%010x after %d ms\nmake[2]: *** [a.make:%d: a.o] Error 1"
    assert judged(text % (1, 2, 3, 4), text % (5, 6, 7, 8)).verdict == "still-failing"


def test_a_new_line_in_some_tries_is_flaky():
    record = judged("FAIL a", ["FAIL a", "FAIL a\nFAIL b", "FAIL a"])
    assert (record.verdict, record.difference) == ("flaky", "+ FAIL b")


def test_how_far_a_stopped_command_got_counts_only_if_base_always_got_as_far():
    def steps(*counts):
        return ["\n".join(f"step {n}" for n in range(count)) for count in counts]

    assert judged(steps(50, 52, 51), steps(60, 61, 60), cut_short=True).verdict == "still-failing"
    assert judged(steps(50, 52, 51), steps(40, 41, 40), cut_short=True).verdict == "still-failing"
    assert judged(steps(5, 5, 5), steps(2, 2, 2), cut_short=True).difference.startswith("- step 2")


def test_a_failure_in_the_middle_of_a_flood_is_seen():
    def flood(middle):
        return symptoms.bounded([*["fine"] * (symptoms.MOST_LINES + 9), middle, *["fine"] * 2000])

    assert "+ FAIL b" in judged([flood("fine")], [flood("FAIL b")]).difference
    assert judged([flood("got 5")], [flood("got 6")]).verdict == "failing-differently"


@pytest.fixture
def moved(tmp_path):
    sides = {
        "base": {"a/t.c": "one\ntwo\ncheck(three, 3)\nfour\n", "b/t.c": "one\ntwo\n"},
        "patched": {"a/t.c": "new\none\n  two\ncheck(three, 3.0)\n", "b/t.c": "one\ntwo\n"},
    }
    for side, files in sides.items():
        for name, text in files.items():
            (tmp_path / side / name).parent.mkdir(parents=True)
            (tmp_path / side / name).write_text(text)
    return MovedLines(lambda: [(tmp_path / "base", tmp_path / "patched")])


@pytest.mark.parametrize(
    "shape",
    [
        "/src/s/a/t.c:{0}:{0}: bad",
        "../a/t.c({0}): bad",
        't.c", line {0}, in f',
        "a/t.c: line {0}: bad",
        "a/t.c: {0}: bad",
        "died at a/t.c line {0}.",
        "check failed on line {0}",
    ],
)
def test_line_numbers_are_followed_through_the_change(moved, shape):
    for old, new in ((2, 3), (3, 4)):
        assert judged(shape.format(old), shape.format(new), moved).verdict == "still-failing"
    assert judged(shape.format(2), shape.format(4), moved).verdict == "failing-differently"


def test_the_same_number_may_be_another_line(moved):
    assert judged("a/t.c:2", "a/t.c:2", moved).difference == "- a/t.c:3\n+ a/t.c:2"
    assert judged("a/t.c:4", "a/t.c:4", moved).verdict == "failing-differently"
    assert judged("b/t.c:2", "b/t.c:2", moved).verdict == "still-failing"
    assert judged("b/t.c:2", "b/t.c:3", moved).verdict == "failing-differently"


@pytest.mark.parametrize(
    ("metric", "base", "patched", "verdict", "difference"),
    [
        ("max_ulp", [2.0], [2.001], "failing-differently", "the largest error grew from 2 to 2.001 ULP"),
        ("max_ulp", [9.0], [2.0], "still-failing", "the largest error fell from 9 to 2 ULP"),
        ("max_ulp", [2.0], [float("inf")], "failing-differently", "the largest error grew from 2 to inf ULP"),
        ("max_ulp", [2.0, 3.0], [3.5, 4.0], "still-failing", None),
        ("ratio", [1.5], [1.6], "still-failing", None),
        ("ratio", [1.5], [4.0], "failing-differently", "the ratio to the reference grew from 1.5 to 4"),
    ],
)
def test_worse_is_a_different_failure(metric, base, patched, verdict, difference):
    seen = (Symptoms("over", measures=(metric,)),)
    tries = [
        CheckResult(name="c", target="t", side=side, outcome="failed", symptoms=seen, metrics={metric: value})
        for side, values in (("base", base), ("patched", patched))
        for value in values
    ]
    record = judge(tries)[1]
    assert (record.verdict, record.difference) == (verdict, difference)


def test_a_build_is_compared_by_its_failing_step_without_progress_and_warnings(tmp_path):
    def verdict(more):
        tries = []
        for side, text in (("base", ""), ("patched", more)):
            log = tmp_path / side
            log.write_text(
                f"[lab] step one\n[lab] $ one\n{side}\n[lab] step two\n[lab] $ two\n"
                f"{text}a.c:3:1: error: no x\n[lab] step two: exit status 2\n"
            )
            build = {"name": "b", "arch": "x86_64", "side": side, "outcome": "failed"}
            tries.append(BuildResult(**build, symptoms=(symptoms.of_build(BuildResult(**build), log),)))
        return judge(tries)[1].verdict

    chatter = "[ 50%] Building b.o\ncc -c b.c\nb.c: In function 'f':\nb.c:1:1: warning: hm\n    1 | int\n"
    assert verdict(chatter) == "still-failing"
    assert verdict(chatter + "the generator gave up\n") == "failing-differently"


def test_what_a_runner_and_its_cases_print_is_nothing_outside_the_cases():
    case = Case(name="test_sum", outcome="failed", symptoms=(Symptoms("E   assert 5 == 4"),))

    def alarms(output):
        return symptoms.with_output(Symptoms(""), output, [case]).text.strip()

    assert (
        alarms("t.py .FFFatal Python error") == alarms("t.py ...Fatal Python error") == "Fatal Python error"
    )
    report = "=== FAILURES ===\n___ test_error ___\nE   assert 5 == 4\n=== 1 failed, 2 passed in 0.1s ==="
    assert alarms(report) == ""
    assert alarms(f"{report}\n./run: leak found") == "./run: leak found"
