"""Selectors, against what the words mean."""

from hypothesis import given, settings
from hypothesis import strategies as st

from lab.scenario.selectors import any_matches, matches
from lab.targets.choose import Cpu
from lab.targets.table import known_targets

TARGETS = list(known_targets().values())
VALUES = [None, "O0", "O2", "a[1]", ""]
cells = st.tuples(
    st.builds(Cpu, st.sampled_from(TARGETS), st.booleans()),
    st.sampled_from(["base", "patched"]),
    st.fixed_dictionaries({"OPT": st.sampled_from(VALUES)}),
)
CHOICES = {
    "target": [target.name for target in TARGETS],
    "arch": ["x86_64", "aarch64"],
    "feature": ["sve", "sve2", "dotprod", "avx2"],
    "side": ["base", "patched"],
    "native": ["true", "no"],
    "OPT": VALUES,
}
selectors = st.fixed_dictionaries(
    {},
    optional={
        key: st.lists(st.sampled_from(values), min_size=1, max_size=3) for key, values in CHOICES.items()
    },
)
seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)


def facts(cpu, side, axes):
    target = cpu.target
    native = "no" if cpu.emulated else "true"
    return dict(
        zip(
            CHOICES,
            ([target.name], [target.arch], target.features, [side], [native], [axes["OPT"]]),
            strict=True,
        )
    )


@seeded
@given(selectors, selectors, cells)
def test_every_key_must_match_one_of_its_values_and_any_selector_will_do(one, other, cell):
    expected = [all(set(values) & set(facts(*cell)[key]) for key, values in s.items()) for s in (one, other)]
    assert matches(one, *cell) == expected[0]
    assert any_matches([one, other], *cell) == any(expected)


@seeded
@given(cells)
def test_globs_match_by_prefix_and_never_an_unset_axis(cell):
    cpu, _, axes = cell
    assert matches({"target": ["aarch64/*"]}, *cell) == (cpu.target.arch == "aarch64")
    assert matches({"target": ["aarch64/sve*"]}, *cell) == cpu.name.startswith("aarch64/sve")
    assert matches({"OPT": ["*"]}, *cell) == (axes["OPT"] is not None)
