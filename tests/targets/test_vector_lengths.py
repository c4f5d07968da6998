"""SME and RVV at each length, and the names that later releases add."""

import pytest

from lab.errors import UsageError
from lab.scenario.load import load
from lab.targets.table import lookup


def outcomes(run, name):
    return [check["outcome"] for check in run.checks(name) if check["outcome"] != "skipped"]


@pytest.fixture(scope="module")
def sme(run_data):
    return run_data("vectors/sme.yaml")


def test_a_fault_at_some_streaming_lengths_is_put_in_words(sme):
    assert outcomes(sme, "short") == ["passed"] * 2 + ["failed"] * 3
    assert "short fails with SME from 512 bits up (3 of 5 cells)" in sme.stdout
    assert sme.results["targets"]["aarch64/sme1024"]["observed"]["sme_bits"] == 1024


def test_streaming_mode_must_be_entered_and_has_no_neon(sme):
    assert sme.check("plain", outcome="failed")["reason"].startswith("executed no sme instruction")
    assert sme.check("neon", outcome="failed")["signal"] == "SIGILL"


def test_a_frame_grows_with_the_streaming_length(sme):
    assert [check["metrics"]["max_stack"] for check in sme.checks("stack")] == [64, 128, 256, 512, 1024]


def test_rvv(run_data):
    run = run_data("vectors/rvv.yaml")
    assert [check["metrics"]["lanes"] for check in run.checks("m1", outcome="passed")] == [2, 4, 8, 16], run
    assert outcomes(run, "m2") == ["passed"] * 2 + ["failed"] * 2
    assert "with RVV from 512 bits up" in run.stdout
    assert "needs rvv, which this CPU lacks" in run.check("illegal", outcome="failed")["reason"]
    assert run.check("vector", target="riscv64/rvv256")["metrics"]["rvv_in"] == ["fill"]
    assert "fill" in run.check("crash", outcome="failed")["backtrace"]
    expected = {"two": "passed", "scalar": "failed", "libm": "passed", "gc": "failed", "gcv": "passed"}
    assert {name: outcomes(run, name) for name in expected} == {k: [v] for k, v in expected.items()}
    assert run.check("zbb", outcome="failed")["reason"] == "unknown beyond rv64gcv, in zeros"


def table(tmp_path, rows):
    return load(tmp_path / "s.yaml", f"targets: {rows}\nchecks: {{name: a, run: 'true'}}").targets


def test_a_users_row_keeps_a_name_that_the_lab_took_later(tmp_path):
    rows = "[{name: aarch64/sme512, like: a64fx}, {name: mine, like: sve128, aliases: grace}]"
    assert lookup("sme512", table(tmp_path, rows)).qemu == "a64fx"
    assert lookup("grace", table(tmp_path, rows)).name == "mine"
    assert lookup("graviton3", table(tmp_path, rows)).name == "aarch64/neoverse-v1"


@pytest.mark.parametrize("name", ["aarch64/sve512", "aarch64/sme512"])
def test_no_name_is_defined_twice(tmp_path, name):
    rows = [f"{{name: {name}, like: a64fx}}"] * (1 + ("sme" in name))
    with pytest.raises(UsageError, match="there is already a target"):
        table(tmp_path, f"[{', '.join(rows)}]")
