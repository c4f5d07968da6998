import pytest

from lab.reports import render
from lab.results.patterns import CellKey, pattern


def words(runs, failing, ran=None):
    ran = [name for name in runs.targets if ran is None or name.endswith(ran)]
    hit = [CellKey(name) for name in ran if name.endswith(failing)]
    return pattern(hit, [CellKey(name) for name in ran if not name.endswith(failing)], runs.targets)


@pytest.mark.parametrize(
    ("failing", "ran", "expected"),
    [
        (("sve256",), None, "only at SVE-256 (1 of 7 cells)"),
        (("sve256", "sve512"), None, "only at SVE-256 and SVE-512 (2 of 7 cells)"),
        (("a53", "a72"), None, "on every aarch64 CPU without dotprod (2 of 7 cells)"),
        (("a53", "a72"), ("a53", "a72", "n1"), "on every CPU without dotprod (2 of 3 cells)"),
        (("128", "256", "512"), None, "on every aarch64 CPU with sve (3 of 7 cells)"),
        (("a53", "n1"), ("a53", "n1", "x86_64"), "only on aarch64 (2 of 3 cells)"),
        (("a53", "sve256"), None, "only on aarch64/cortex-a53 and aarch64/sve256 (2 of 7 cells)"),
        # With no other length to set it against, the length explains nothing.
        (("sve256",), ("sve256", "n1", "x86_64"), "only on aarch64/sve256 (1 of 3 cells)"),
        (("sve256",), ("sve256",), "on aarch64/sve256, the only cell that ran"),
        (("a53", "n1"), ("a53", "n1"), "in all 2 cells that ran"),
    ],
)
def test_cpus(runs, failing, ran, expected):
    assert words(runs, failing, ran) == expected


def square(failing):
    cells = [
        CellKey("x86_64", (("OPT", opt), ("CONSTPROP", prop)))
        for opt in ("O0", "O2")
        for prop in ("off", None)
    ]
    return pattern(
        [cells[i] for i in failing], [cell for i, cell in enumerate(cells) if i not in failing], {}
    )


def test_axes():
    assert square([0]) == "only with OPT=O0 and CONSTPROP=off (1 of 4 cells)"
    assert square([1, 3]) == "only with CONSTPROP=null (2 of 4 cells)"


def test_cells_that_share_nothing_are_listed():
    assert square([0, 3]) == "in 2 of 4 cells: x86_64 OPT=O0 CONSTPROP=off and x86_64 OPT=O2 CONSTPROP=null"


@pytest.mark.parametrize("outcome", ["skipped", "blocked", "error"])
def test_a_cell_that_did_not_run_supports_no_pattern(runs, outcome):
    run = runs.of(runs.check("a", "aarch64/sve256", "failed"), runs.check("a", "aarch64/sve512", outcome))
    assert "a fails on aarch64/sve256, the only cell that ran" in render(run, "text")


def test_another_failure_elsewhere_is_not_denied(runs):
    run = runs.of(
        runs.check("a", "aarch64/sve256", "failed", signature="one"),
        runs.check("a", "aarch64/sve512", "failed", signature="two"),
    )
    assert "a fails this way only at SVE-256" in render(run, "text")


def test_a_regression_or_a_fix_elsewhere_is_not_denied(runs):
    def report(side):
        causes = {"aarch64/sve256": "one", "aarch64/sve512": "two"}
        tries = [
            (target, "passed", {"outcome": "failed", "signature": cause}) for target, cause in causes.items()
        ]
        checks = [one for target, *both in tries for one in runs.sides("a", target, *both[::side])]
        return render(runs.of(*checks), "text")

    assert "a regressed this way only at SVE-256" in report(1)
    assert "a is fixed in all 2 cells that ran" in report(-1)


def test_a_fix_is_called_partial_only_if_the_test_still_fails_elsewhere(runs):
    def report(elsewhere):
        fixed = runs.sides("a", "aarch64/sve256", "failed", "passed")
        return render(runs.of(*fixed, *runs.sides("a", "aarch64/sve512", elsewhere, elsewhere)), "text")

    assert "a is fixed at SVE-256" in report("passed")
    assert "a is fixed only at SVE-256" in report("failed")


def test_several_checks_with_one_cause(runs):
    run = runs.of(*(runs.check(name, outcome="failed", signature="one") for name in "ab"))
    assert "a and b fail on x86_64" in render(run, "text")
