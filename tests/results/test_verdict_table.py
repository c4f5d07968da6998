"""Properties that no mix of outcomes, cases, `xfail` and reruns may break."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from lab.checks.suites.tap import read_tap
from lab.reports import facts, render
from lab.reports.findings import TITLES
from lab.reports.grid import cell_mark, grid
from lab.results.conclusion import conclude
from lab.results.folder import Run
from lab.results.model import Case, CheckResult, Fact, Results, ScenarioInfo, Symptoms
from lab.results.verdict import judge

WORKS, FAILS = {"passed", "xpassed"}, {"failed", "xfailed"}
FAIL_ON = st.sampled_from(["failure", "regression"])
XFAIL = st.sampled_from([None, "known"])


def failure(outcome, cause):
    return {"signature": cause, "symptoms": (Symptoms(cause),)} if outcome == "failed" else {}


def check(side, xfail, outcome, cause, cases=()):
    fields = failure(outcome, cause)
    return CheckResult(name="c", target="t", side=side, outcome=outcome, xfail=xfail, cases=cases, **fields)


def commands(side, xfail=None):
    outcomes = st.sampled_from(["passed", "failed", "skipped", "blocked", "error"])
    return st.builds(check, st.just(side), st.just(xfail), outcomes, st.sampled_from("ab"))


@st.composite
def suites(draw, side, xfail):
    states = st.sampled_from(["passed", "passed", "failed", "failed", "xfailed", "skipped", None])
    outcomes = {name: outcome for name in "xy" if (outcome := draw(states))}
    causes = st.sampled_from("aab")
    cases = tuple(Case(name=n, outcome=o, **failure(o, draw(causes))) for n, o in outcomes.items())
    return check(side, xfail, "failed" if "failed" in outcomes.values() else "passed", draw(causes), cases)


@st.composite
def tries(draw, side, kind):
    one = kind(side, draw(XFAIL))
    return draw(st.lists(one, min_size=1, max_size=3) | one.map(lambda steady: [steady] * 3))


def concluded(judged, fail_on):
    fields = {"scenario": ScenarioInfo(name="s"), "checks": judged, "fail_on": fail_on}
    return Results(result=conclude(Results(result="passed", **fields)), **fields)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(tries("base", commands), tries("patched", commands), FAIL_ON)
def test_verdicts_claim_only_what_every_try_showed(base, patched, fail_on):
    judged = judge(base + patched)
    before, after = ({one.outcome for one in side} for side in (base, patched))
    verdict, result = judged[1].verdict, concluded(judged, fail_on).result
    if verdict == "fixed":
        assert before <= FAILS and after <= WORKS
    if verdict == "regressed":
        assert before <= WORKS and not after & WORKS
    if verdict == "still-failing":
        assert {one.signature for one in patched} <= {one.signature for one in base}
    if judged[1].outcome == "xfailed" and before == {"passed"}:
        assert verdict == "unknown"
    if "error" in before | after:
        assert verdict == "unknown" and result != "passed"
    if after & FAILS:
        assert judged[1].outcome in FAILS
    if after == {"failed"} and (before == {"passed"} or (fail_on == "failure" and not patched[0].xfail)):
        assert result == "failed"
    if after == {"skipped"} and before <= WORKS | FAILS:
        assert (verdict, result) == ("missing", "failed")
    if after == {"passed"} and not patched[0].xfail:
        assert result != "failed"


SIDES = st.one_of(*(st.tuples(tries("base", kind), tries("patched", kind)) for kind in (commands, suites)))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(SIDES, FAIL_ON)
def test_the_exit_status_the_grid_and_the_words_agree(sides, fail_on):
    results = concluded(judge(sides[0] + sides[1]), fail_on)
    run = Run(Path("run"), results)
    text, failed = render(run, "text"), results.result == "failed"
    mark = cell_mark(grid(results).rows[0].cells["t"])
    broken = TITLES["broke"] in text
    junit_fails = ElementTree.fromstring(render(run, "junit")).get("failures") != "0"
    blocked = results.checks[1].outcome == "blocked"

    assert facts.result(results).word + ":" in text
    if broken:
        assert failed and mark.tone == "bad" and (junit_fails or blocked)
    if results.result == "passed":
        assert mark.tone != "bad" and f"\n{TITLES['failed']}\n" not in text and TITLES["lab"] not in text
    if fail_on == "regression":
        assert failed == broken
    else:
        assert failed == (junit_fails or blocked)
        counts = facts.tally(results.checks[1:])
        assert not (failed and (counts["passed"] or counts["xfailed"] or mark.tone in ("good", "quiet")))


def test_xfail_does_not_excuse_a_new_crash_that_comes_only_sometimes():
    base = [check("base", "known", "failed", "rounding")] * 3
    patched = [check("patched", "known", outcome, "crash") for outcome in ("passed", "failed", "passed")]
    judged = judge(base + patched)
    assert (judged[1].verdict, concluded(judged, "regression").result) == ("failing-differently", "failed")


def test_a_subtest_that_is_switched_off_is_missing():
    def side(name, second, last):
        cases = tuple(read_tap(["    ok 1", f"    {second}", f"{last} 1 - parent", "1..1"]).cases.values())
        return check(name, None, cases[0].outcome, "a", cases)

    base = side("base", "not ok 2", "not ok")
    assert judge([base, side("patched", "ok 2 # SKIP", "ok")])[1].verdict == "missing"
    assert judge([base, side("patched", "ok 2", "ok")])[1].verdict == "fixed"


def test_a_new_flaky_failure_that_was_not_tried_enough_is_no_pass():
    base = [check("base", None, "passed", "")] * 3
    judged = judge(
        base + [check("patched", None, outcome, "race") for outcome in ("failed", "passed", "passed")]
    )
    assert (judged[1].verdict, concluded(judged, "regression").result) == ("flaky", "error")


def test_tries_of_one_case_can_show_that_it_has_regressed():
    def side(name, racy, facts=()):
        cases = (Case(name="racy", outcome=racy, **failure(racy, "race")),)
        cases += () if facts else (Case(name="old", outcome="failed", **failure("failed", "old")),)
        return replace(check(name, None, racy if facts else "failed", "old", cases), facts=facts)

    tries = [
        side("base", "passed"),
        side("patched", "failed"),
        side("base", "passed"),
        side("patched", "passed"),
    ]
    alone = [
        side(name, racy, (Fact("narrowed"),)) for name, racy in (("base", "passed"), ("patched", "failed"))
    ]
    assert [case.verdict for case in judge(tries + alone * 5)[1].cases] == ["flaky", "still-failing"]
    judged = judge(tries + alone * 6)
    assert [case.verdict for case in judged[1].cases] == ["regressed", "still-failing"]
    assert (concluded(judged, "regression").result, len(judged[1].attempts)) == ("failed", 2)
