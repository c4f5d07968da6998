"""A replay compares signatures with a stored run's, so a suite's fault must keep its cause."""

import pytest

from lab.checks.suites.findings import Fault, SuiteRun, judge_suite
from lab.logs.excerpt import Excerpt


def cause(reason):
    return judge_suite(SuiteRun(faults=(Fault(reason, None, Excerpt(text="")),))).cause[:12]


@pytest.mark.parametrize(
    ("reason", "stored"),
    [
        ("the suite ended after 3 of 5 tests (exit status 1)", "041dd7a8a35d"),
        ("the suite ended after 40 of 90 tests (exit status 1)", "041dd7a8a35d"),
        ("the suite planned 3 tests and ran 2", "7ab1297fd0b0"),
        ("the suite bailed out: 2 disks are missing", "6881bbf6e628"),
        ("the suite found no test (stopped at the limit of 64 processes)", "7ad031c6c61c"),
    ],
)
def test_a_suites_fault_keeps_its_stored_cause(reason, stored):
    assert cause(reason) == stored
