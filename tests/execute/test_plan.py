"""The plan holds all of a run's work, and follows from what the scenario runs."""

import pytest

from lab.images.definition import Definition
from lab.plan.needs import ImplicitNeeds
from lab.spec.model import Selection, SideSpec
from lab.targets.platform import Platform
from tests.support import diff

SCENARIO = """
    sources: {s: {path: s}}
    change: {patches: {s: fix.patch}}
    targets: [x86_64, aarch64]
    instrument: [coverage, address, guard-pages]
    build: $CC $SRC/s/t.c -o t
    checks: {name: t, run: ./t}
"""


def test_a_dry_run_and_its_shards_list_the_instruments_work(lab):
    lab.write("s/t.c", "int a;\n")
    lab.write("fix.patch", diff("t.c", "int a;\n", "int b;\n"))
    lab.write("s.yaml", SCENARIO)
    whole, shard = (lab("run", "s.yaml", "--dry-run", *more).stdout for more in ((), ("--shard", "1/2")))
    for lines, arches in ((whole, 2), (shard, 1)):
        counts = [lines.count(f"INSTRUMENT={name}") for name in ("coverage", "address", "guard-pages")]
        assert counts == [arches, 2 * arches, 0], lines
        assert lines.count("again, under guard-pages") == 2 * arches


@pytest.mark.parametrize(
    ("keys", "needed"),
    [
        ({"description": "clang's sanitizers and $PYTHON", "notes": "clang", "name": "clang-asan"}, False),
        ({"build": "clang -fsanitize=address t.c && $PYTHON t.py"}, True),
        ({"env": {"CC": "clang", "ASAN_OPTIONS": ""}, "checks": {"name": "t", "run": "$PYTHON t"}}, True),
    ],
)
def test_only_what_a_scenario_runs_changes_its_image(keys, needed):
    side = SideSpec(document={"name": "s"} | keys, image=Definition(name="small", suite="trixie"))
    assert ImplicitNeeds.of(side, Selection(targets=())) == ImplicitNeeds(needed, needed, needed)


@pytest.mark.parametrize(
    ("target", "wanted", "emulates_cpu", "resolved"),
    [
        ("x86_64", "emulated", True, ("native", "x86_64", "x86_64")),
        ("x86_64", "hybrid", False, ("native", "x86_64", "x86_64")),
        ("x86_64", "hybrid", True, ("hybrid", "x86_64", "x86_64")),
        ("aarch64", "cross", False, ("cross", "x86_64", "x86_64")),
        ("aarch64", "hybrid", False, ("hybrid", "aarch64", "x86_64")),
        ("aarch64", "emulated", False, ("emulated", "aarch64", "aarch64")),
    ],
)
def test_a_build_mode_is_resolved(target, wanted, emulates_cpu, resolved):
    platform = Platform.of("x86_64", target, wanted, emulates_cpu=emulates_cpu)
    assert (platform.mode, platform.root, platform.tools) == resolved
