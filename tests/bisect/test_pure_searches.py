"""The searches themselves, on seeded histories, sets and flaky checks whose cause is known."""

import math
import random
from contextlib import suppress
from functools import cache

import pytest

from lab.bisect import history, subsets
from lab.bisect.model import Inconclusive
from lab.bisect.trials import Trials, Unsteady

SEEDS = range(300)


class Oracle:
    """Gives outcomes, and remembers what it was asked."""

    def __init__(self, outcome):
        self.outcome, self.asked = outcome, {}

    def __call__(self, one, left=0):
        return self.asked.setdefault(one, self.outcome(one))


def line(count):
    return {str(number): [str(number - 1)] for number in range(1, count + 1)}


def graph(rng):
    """Return a history that starts after `0` and has merges, and what each commit contains."""
    parents, tips = {}, ["0"]
    count = rng.randint(1, 40)
    while len(parents) < count or len(tips) > 1:
        name, kind = str(len(parents) + 1), rng.random()
        if len(tips) > 1 and (kind < 0.2 or len(parents) >= count):
            parents[name] = [tips.pop(rng.randrange(len(tips))) for _ in range(2)]
        elif kind < 0.4 and parents:
            parents[name] = [rng.choice(["0", *parents])]
        else:
            parents[name] = [tips.pop(rng.randrange(len(tips)))]
        tips.append(name)

    @cache
    def contains(name):
        return frozenset([name]).union(*map(contains, parents.get(name, ())))

    return parents, contains


def test_one_commit_of_a_line_takes_a_logarithm_of_tests():
    for count in range(1, 70):
        for culprit in range(1, count + 1):
            test = Oracle(lambda name, culprit=culprit: "bad" if int(name) >= culprit else "good")
            assert history.first_bad(line(count), test).bad == str(culprit)
            assert len(test.asked.keys() - {"0"}) <= math.ceil(math.log2(count))


def some(rng, names):
    return rng.sample([*names], rng.randint(0, len(names)))


def check_a_guess(rng):
    parents = line(rng.randint(1, 130))
    culprit, likely = rng.choice([*parents]), some(rng, parents)[: rng.choice([1, 3, 10, 130])]
    test = Oracle(lambda name: "bad" if int(name) >= int(culprit) else "good")
    assert history.first_bad(parents, test, likely).bad == culprit
    assert len(test.asked.keys() - {"0"}) <= math.ceil(math.log2(len(parents))) + 1
    test.asked.clear()
    assert history.first_bad(parents, test, [culprit]).bad == culprit
    assert len(test.asked) <= 3


def check_skips(rng):
    parents, contains = graph(rng)
    culprit = rng.choice([*parents])
    broken = {name for name in [*parents][:-1] if rng.random() < 0.3}
    test = Oracle(lambda name: "skip" if name in broken else "bad" if culprit in contains(name) else "good")
    found = history.first_bad(parents, test, some(rng, parents))
    assert culprit in (found.bad, *found.skipped)
    assert found.bad not in broken and set(found.skipped) <= broken
    assert all(test.asked[name] == "good" for name in found.good)


def check_noise(rng):
    parents, _ = graph(rng)
    outcomes = {name: rng.choice(["good", "bad", "skip"]) for name in parents}
    outcomes |= {"0": "good", [*parents][-1]: "bad"}
    found = history.first_bad(parents, Oracle(outcomes.get), some(rng, parents))
    assert outcomes[found.bad] == "bad"
    assert found.skipped or {outcomes[name] for name in parents[found.bad]} == {"good"}


def check_two_commits(rng):
    parents, contains = graph(rng)
    both = {rng.choice([*parents]), rng.choice([*parents])}
    found = history.first_bad(parents, Oracle(lambda name: "bad" if both <= contains(name) else "good"))
    assert both <= contains(found.bad)
    assert not any(both <= contains(name) for name in parents[found.bad])


def check_mended_fault(rng):
    """One fault comes and goes, and a second that looks the same stays."""
    first, mend, second = sorted(rng.sample(range(1, 65), 3))
    mended_in_place, parents = rng.random() < 0.5, line(64)

    def outcome(name, reverted=None):
        has_first = first <= int(name) < mend and reverted != first
        return "bad" if has_first or (int(name) >= second and reverted != second) else "good"

    test = Oracle(outcome)
    for _ in range(2):
        culprit = int(history.first_bad(parents, test).bad)
        sequel = history.follow(
            parents,
            str(culprit),
            test,
            test.asked.__contains__,
            lambda name, _, culprit=culprit: outcome(name, culprit),
            lambda name, culprit=culprit: not (mended_in_place and culprit < mend <= int(name)),
        )
        parents = history.beyond(parents, sequel.mended) if sequel.mended else parents
    assert (culprit, sequel.reverted) == (second, "good")


def check_needed_together(rng):
    count = rng.randint(1, 60)
    needed = frozenset(rng.sample(range(count), rng.randint(1, min(4, count))))
    test = Oracle(lambda subset: "bad" if needed <= subset else "good")
    found = subsets.smallest(count, test)
    assert (found.culprits, found.supporting, found.rest) == (needed, frozenset(), "good")
    assert all(test.asked[subset] == "good" for subset in found.passing)
    if len(needed) == 1:
        ends = {frozenset(), frozenset(range(count))}
        assert len(test.asked.keys() | ends) <= math.ceil(math.log2(count)) + 4


def check_either_of_two(rng):
    count = rng.randint(2, 60)
    causes = frozenset(rng.sample(range(count), 2))
    found = subsets.smallest(count, Oracle(lambda subset: "bad" if causes & subset else "good"))
    assert (len(found.culprits), found.culprits | found.other_causes, found.rest) == (1, causes, "bad")


def check_parts_that_build_only_together(rng):
    count = rng.randint(8, 40)
    culprit, *rename = rng.sample(range(count), rng.randint(3, 7))

    def outcome(subset):
        return "skip" if 0 < len(subset & {*rename}) < len(rename) else "bad" if culprit in subset else "good"

    assert subsets.smallest(count, Oracle(outcome)).culprits == {culprit}


def check_a_part_that_fails_without_its_counterpart(rng):
    count = rng.randint(4, 40)
    one, counterpart, *needed = rng.sample(range(count), rng.randint(3, 4))
    test = Oracle(lambda has: "bad" if has >= {*needed} or (one in has) != (counterpart in has) else "good")
    assert subsets.smallest(count, test).culprits == {*needed}


def check_any_outcomes(rng):
    count = rng.randint(1, 8)
    ends = {frozenset(): "good", frozenset(range(count)): "bad"}
    outcome = cache(lambda subset: ends.get(subset) or rng.choice(["good", "bad", "skip"]))
    found = subsets.smallest(count, Oracle(outcome))
    assert outcome(found.culprits) == "bad"
    assert all(outcome(found.culprits - {one}) != "bad" for one in found.culprits)
    assert {outcome(subset) for subset in found.passing} == {"good"}


@pytest.mark.parametrize(
    "check",
    [
        check_a_guess,
        check_skips,
        check_noise,
        check_two_commits,
        check_mended_fault,
        check_needed_together,
        check_either_of_two,
        check_parts_that_build_only_together,
        check_a_part_that_fails_without_its_counterpart,
        check_any_outcomes,
    ],
)
@pytest.mark.parametrize("seeds", [SEEDS, pytest.param(range(10_000), marks=pytest.mark.heavy)])
def test_the_cause_is_found(check, seeds):
    for seed in seeds:
        print("seed", seed)
        check(random.Random(seed))


def flaky_search(rng, culprit, before, after):
    """Return which of 32 commits is blamed, if tries fail at one rate `before` `culprit` and one `after`."""
    trials = Trials(lambda name, _: "bad" if rng.random() < (before, after)[int(name) >= culprit] else "good")
    with suppress(Inconclusive):
        if not trials.reproduces("32") or trials.outcome("0") != "good":
            return None
        trials.check_ends("0", "32")
        for _ in range(4):
            with suppress(Unsteady, history.OlderFault):
                found = history.first_bad(line(32), lambda name, _: trials.outcome(name))
                trials.prove(found.good[0], found.bad)
                return int(found.bad)
    return None


@pytest.mark.parametrize(
    ("before", "after", "least_found"),
    [(0, 0.9, 0.99), (0, 0.5, 0.99), (0, 0.3, 0.9), (0.1, 1, 0), (0.5, 1, 0), (0.2, 0.2, 0), (0.5, 0.5, 0)],
)
def test_chance_blames_nobody(before, after, least_found):
    found = 0
    for seed in SEEDS:
        culprit = (rng := random.Random(seed)).randint(1, 32)
        blamed = flaky_search(rng, culprit, before, after)
        assert blamed in (None, culprit if before < after else None), seed
        found += blamed == culprit
    assert found >= least_found * len(SEEDS)
