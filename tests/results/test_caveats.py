import pytest

from lab.results.caveats import caveats
from lab.results.model import BuildResult, Results, ScenarioInfo

FAILED = {"name": "lib", "arch": "aarch64", "side": "patched", "axes": {"A": "1"}, "mode": "cross"}


@pytest.mark.parametrize(
    ("other", "suggests"),
    [
        ({}, False),
        ({"name": "tools"}, True),
        ({"arch": "riscv64"}, True),
        ({"side": "base"}, True),
        ({"axes": {"A": "2"}}, True),
        ({"mode": None}, True),
    ],
)
def test_hybrid_is_not_suggested_if_the_same_cross_build_passed_for_another_target(other, suggests):
    builds = (
        BuildResult(**FAILED, target="aarch64/neoverse-n1", outcome="failed"),
        BuildResult(**FAILED | other, target="aarch64/cortex-a72", outcome="passed"),
    )
    results = Results(scenario=ScenarioInfo(name="s"), result="failed", builds=builds)
    assert any("`build_mode: hybrid`" in note for note in caveats(results)) == suggests
