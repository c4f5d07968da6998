"""Sharding, over plans of random scenarios. Nothing is built."""

import random
from collections import Counter
from functools import partial

import pytest

from lab.errors import UsageError
from lab.hosts.shards import Shard, in_order
from lab.images.definition import load_definition
from lab.plan.planner import make_plan
from lab.spec.model import RunSpec, Selection, SideSpec
from lab.targets.choose import choose
from lab.targets.model import Observed
from lab.targets.table import known_targets

IMAGE = load_definition("debian-13")
X86, ARM = Observed(arch="x86_64", features=("sse2", "avx512f")), Observed(arch="aarch64", features=("neon",))
TARGETS = ["x86_64", "x86_64/v2", "aarch64", "aarch64/sve128", "aarch64/sve512", "s390x"]
ONLY = [{"side": "patched"}, {"side": "base"}, {"arch": "aarch64"}, {"native": "true"}, {"OPT": "0"}]


def random_recipe(rng):
    sides = rng.choice([[None], ["base", "patched"]])
    targets = rng.sample(TARGETS, rng.randint(1, 4))
    references = [{"target": "x86_64"}, {"OPT": "0"}] + [{"side": "base"}] * (len(sides) - 1)
    checks = []
    for number in range(rng.randint(0, 4)):
        check = {"name": f"check{number}", "run": "true"}
        if rng.random() < 0.4:
            check = {"name": check["name"], "compare": {"run": "true", "against": rng.choice(references)}}
        if rng.random() < 0.4:
            check["only"] = rng.choice(ONLY)
        if rng.random() < 0.4:
            check["matrix"] = {"SIZE": ["1", "2", None]}
        checks.append(check)
    steps = [{"name": "make", "run": "true"}]
    document = {
        "name": "random",
        "targets": targets,
        "matrix": {"OPT": [str(n) for n in range(rng.randint(1, 3))]},
        "build_per": rng.choice(["arch", "target"]),
        "builds": {"below": {"steps": steps}, "top": {"steps": steps, "needs": ["below"], "axes": ["OPT"]}},
        "checks": checks,
    }
    sides = tuple(SideSpec(side=side, document=document, image=IMAGE) for side in sides)
    return RunSpec(sides=sides, selection=Selection(targets=tuple(targets)), table=known_targets(), seed=0)


def plan_on(machine, spec):
    return make_plan(spec, partial(choose, table=spec.table, machine=machine), machine.arch)


def selected(plan):
    return [id for id, cell in plan.checks.items() if not cell.reference_only]


@pytest.mark.parametrize("seed", range(60))
def test_shards_cover_each_cell_once_and_each_can_run_alone(seed):
    rng = random.Random(seed)
    spec, count = random_recipe(rng), rng.choice([1, 2, 3, 5, 40])
    whole = plan_on(X86, spec)
    shards = [Shard(index, count).of(whole) for index in range(1, count + 1)]

    assert Counter(id for shard in shards for id in selected(shard)) == Counter(selected(whole))
    assert {id for shard in shards for id in shard.checks} == set(whole.checks)
    assert {id for shard in shards for id in shard.builds} == set(whole.builds)
    for shard in shards:
        places = {id.unsided for id in (*selected(shard), *shard.builds)}
        assert {id for id in (*whole.checks, *whole.builds) if id.unsided in places} <= {
            *shard.checks,
            *shard.builds,
        }, "the sides were parted"
        for cell in (cell for cell in shard.checks.values() if cell.runs):
            assert cell.reference is None or shard.checks[cell.reference].runs
            assert all(build.id in shard.builds for build in cell.builds)
    # A CI service gives each shard whatever machine is free.
    elsewhere = plan_on(ARM, spec)
    if selected(elsewhere) == selected(whole):
        for index, shard in enumerate(shards, 1):
            assert selected(Shard(index, count).of(elsewhere)) == selected(shard)


def test_shards_are_even_and_share_few_builds():
    document = {
        "name": "even",
        "matrix": {"OPT": ["0", "1", "2", "3"]},
        "build": [{"name": "make", "run": "true"}],
        "checks": [
            {"name": "a", "run": "true", "matrix": {"N": list("12345")}},
            {"name": "b", "run": "true"},
        ],
    }
    selection = Selection(targets=("aarch64/sve*",))
    sides = (SideSpec(document=document, image=IMAGE),)
    whole = plan_on(X86, RunSpec(sides=sides, selection=selection, table=known_targets(), seed=0))
    shards = [Shard(index, 4).of(whole) for index in (1, 2, 3, 4)]
    assert [len(shard.checks) for shard in shards] == [len(in_order(whole)) // 4] * 4
    assert [len(shard.builds) for shard in shards] == [1, 1, 1, 1]


@pytest.mark.parametrize("text", ["0/2", "3/2", "1/0", "1", "a/b", "", "-1/2", "1/2/3"])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(UsageError, match="with I from 1 to N"):
        Shard.parse(text)
