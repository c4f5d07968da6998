"""`timing`. The program reports a time in proportion to its work, so no test depends on the load."""

import random

import pytest

from lab.checks.timing import Samples, Timing

ARM = "aarch64/neoverse-n1"


@pytest.fixture(scope="module")
def run(run_data):
    return run_data("timing/scenario.yaml")


def patched(run, name, target="x86_64"):
    return run.check(name, target=target, side="patched")


def test_a_slower_patch_regresses_by_its_ratio(run):
    check = patched(run, "slower")
    assert check["verdict"] == "regressed"
    assert [check["metrics"][key] for key in ("ratio", "ratio_low", "ratio_high")] == [5, 5, 5]
    assert check["metrics"]["confidence"] >= 0.99
    assert [patched(run, name)["outcome"] for name in ("same", "must-be-faster")] == ["passed"] * 2


def test_the_cells_take_turns_after_a_warm_up(run):
    log = run.log(patched(run, "slower"))
    order = "".join("P" if "50000" in line else "b" for line in log.splitlines() if line.startswith("took"))
    assert order == "Pb" + "PbbP" * 4


def test_without_inner_time_the_wall_clock_counts(run):
    assert patched(run, "wall-clock")["metrics"]["seconds"] >= 0.05


def test_a_program_that_reports_no_time_fails(run):
    assert patched(run, "silent")["reason"].startswith("no line of the output matches inner_time")


def test_a_crash_is_blamed_on_the_side_that_has_it(run):
    assert patched(run, "patched-crashes")["verdict"] == "regressed"
    mended = patched(run, "base-crashes")
    assert (mended["outcome"], mended["verdict"]) == ("skipped", "unknown")


def test_an_emulated_target_is_compared_by_instructions(run):
    for skipped in (patched(run, name, ARM) for name in ("not-counted", "slower")):
        assert skipped["outcome"] == "skipped"
        assert "QEMU's timings mean nothing" in skipped["reason"]
    counted = patched(run, "counted", ARM)
    more = counted["metrics"]["instructions"] - counted["metrics"]["reference_instructions"]
    assert counted["verdict"] == "regressed"
    assert "most of the extra ones in `main`" in counted["reason"]
    assert 4 * 40000 <= more <= 10 * 40000
    assert patched(run, "counted-same", ARM)["metrics"]["instruction_ratio"] == pytest.approx(1, abs=0.001)


def test_noise_alone_seldom_fails_even_the_tightest_limit_and_a_real_slowdown_does():
    timing = Timing.model_validate({"run": "x", "against": {"side": "base"}, "max_ratio": 1})
    noise = random.Random(1)

    def failures(slowdown):
        def times(scale):
            return [scale * noise.lognormvariate(0, 0.2) * noise.choice([1] * 19 + [5]) for _ in range(30)]

        tries = (timing.judge(Samples(own=times(slowdown), reference=times(1)), None) for _ in range(400))
        return sum(finding.outcome == "failed" for finding in tries)

    assert failures(1) <= 4
    assert failures(1.6) >= 380
