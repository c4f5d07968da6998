from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from lab.results.model import Work
from lab.results.work import sentence, work_changes

MILLION = 10**6


def side(calls=0, **millions):
    return [
        Work(function=name, file="/build/t", instructions=count * MILLION, vector_instructions=0, calls=calls)
        for name, count in millions.items()
    ]


def said(base, patched):
    return " ".join(sentence(change, "tests", "n1") for change in work_changes("t", base, patched)) or None


def test_a_fallback_takes_over_from_its_kernel():
    base, patched = side(set_up=10, kernel=1), side(set_up=10, reference=12, helper=10)
    assert said(base, patched) == "`reference` takes over from `kernel` on n1: that is 22 times the work."
    assert said(patched, base) == "`kernel` takes over from `reference` on n1: that is 1/22 of the work."


def test_new_work_takes_over_from_no_function_that_was_only_renamed():
    expected = "`t` does 6.0 times the work on n1; most of the increase is in `check`."
    assert said(side(old=2), side(new=2, check=10)) == expected


def test_a_function_that_swallows_another_is_charged_only_with_the_increase():
    assert said(side(outer=4, inner=2), side(outer=12)) == "`outer` does 2.0 times the work on n1."


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=8), st.randoms())
def test_work_that_only_moves_is_no_change(counts, random):
    names = [f"f{number}" for number in range(len(counts) + 2)]
    moved = dict.fromkeys(names, 0)
    for count in counts:
        moved[random.choice(names)] += count
    assert said(side(**dict(zip(names, counts, strict=False))), side(**moved)) is None


def test_one_function_hides_no_other():
    both = said(side(1, add=1, hash=20), side(1, add=7, hash=2))
    assert both == "`add` does 7.0 times the work on n1. `hash` does 1/10 of the work on n1."
    assert said(side(1, add=1, hash=1), side(1, add=18, hash=3)).count("times the work") == 2


def test_a_framework_that_registers_one_more_test_asks_for_no_more():
    def profile(work, size, framework):
        [add, other] = side(calls=10, add=work, **{"testing::UnitTest::GetInstance": framework})
        return [replace(add, size=size), other]

    [change] = work_changes("t", profile(100, 60, 1), profile(900, 76, 2), may_ask_more=True)
    assert change.function == "add"
