"""The one function that says whose fault a failure is."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.results.blame import WEIGHTS, Base, Weight, blame, check_with_blame
from lab.results.model import Case, CheckResult, Fact
from lab.results.verdict import judge
from tests.conftest import ROOT

FACTS = st.lists(st.sampled_from([*WEIGHTS, "not-started"]).map(lambda kind: Fact(kind, kind)), max_size=4)
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("kind", "alone", "against_base"),
    [
        ("missing-package", "lab", "software"),
        ("missing-file", "lab", "software"),
        ("no-tests", "lab", "software"),
        ("declared-package", "lab", "lab"),
        ("emulator-limit", "lab", "lab"),
        ("full-disk", "lab", "lab"),
        ("foreign-program", "software", "software"),
    ],
)
def test_what_a_passing_base_outranks(kind, alone, against_base):
    owners = [
        "lab" if blame([Fact(kind)], failed=True, base=base) else "software" for base in (None, Base(True))
    ]
    assert owners == [alone, against_base]


def test_a_request_that_base_survives_excuses_nothing():
    request = Fact("emulator-limit", "ptrace")
    assert not blame([request], failed=True, base=Base(True, [request]))
    assert blame([request], failed=True, base=Base(False, [request]))


@seeded
@given(FACTS, st.booleans())
def test_only_the_wrong_code_spoils_a_pass(facts, base_passed):
    held = blame(facts, failed=False, base=Base(base_passed))
    assert set(held) == {fact for fact in facts if WEIGHTS.get(fact.kind) == Weight.VOIDS}


@seeded
@given(FACTS)
def test_an_experiment_never_adds_an_excuse_and_no_log_survives_it(facts):
    held = set(blame(facts, failed=True, base=Base(True)))
    assert held <= set(blame(facts, failed=True))
    assert all(WEIGHTS[fact.kind] < Weight.SUGGESTED for fact in held)


def test_a_case_that_the_lab_lost_hides_no_regression_beside_it():
    lacks = Case(name="a", outcome="failed", facts=(Fact("missing-package", "no zlib"),))

    def side(name, other):
        cases = (lacks, Case(name="b", outcome=other))
        return CheckResult(name="c", target="t", side=name, outcome="failed", cases=cases)

    base = check_with_blame(side("base", "passed"))
    patched = judge([base, check_with_blame(side("patched", "failed"), base)])[1]
    assert (base.outcome, patched.verdict) == ("error", "regressed")
    assert [case.verdict for case in patched.cases] == ["unknown", "regressed"]


def test_every_fact_that_a_script_reports_is_weighed():
    scripts = [*ROOT.glob("lab/projects/recipes/scripts/*.py"), *ROOT.glob("lab/projects/templates/*")]
    text = "".join(path.read_text() for path in scripts)
    kinds = set(re.findall(r'(?:(?:report|\bgive_up)\(\s*"|::fact )([a-z-]+)', text))
    assert len(kinds) > 5 and kinds - WEIGHTS.keys() == {
        "ran-no-tests",
        "suspected-stand-ins",
        "incomplete-stand-in",
        "unknown-dependency",
    }
