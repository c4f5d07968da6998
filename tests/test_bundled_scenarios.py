import json
import re
from pathlib import Path

import pytest

from lab.scenario.load import bundled_scenarios, load

BUNDLED = bundled_scenarios()
ROOT = Path(__file__).parents[1]


def test_every_bundled_scenario_is_listed_valid_and_documented(lab):
    listed = json.loads(lab("list", "--json").stdout)
    names = [row["name"] for row in listed]
    assert {"tensorflow-dotprod", "onednn-sve", "sleef-stack", "onnx-reducelogsum"} <= set(names)
    assert all(row["description"] for row in listed)
    assert [load(BUNDLED[name]).scenario.name for name in names] == names

    done = lab("validate", *names)
    assert done.status == 0, done

    table = (ROOT / "scenarios/README.md").read_text().partition("\n## ")[0]
    documented = re.findall(r"^\| `([\w-]+)` \|", table, re.MULTILINE)
    assert sorted(documented) == names


def test_a_planted_fault_is_labelled():
    planted = {name for name, path in BUNDLED.items() if "put-fault-back" in path.read_text()}
    assert planted == {name for name, path in BUNDLED.items() if "planted" in load(path).scenario.description}
    assert planted


# The axes are those that released reports name.
@pytest.mark.parametrize(
    ("name", "upstream", "axes"),
    [
        ("onednn-sve", "onednn", ("RUNTIME",)),
        ("onednn-threads", "onednn", ("RUNTIME",)),
        ("onednn-denormals", "onednn", ("RUNTIME",)),
        ("onednn-frame-pointers", "onednn", ("MEM_DEBUG",)),
        ("tensorflow-dotprod", "tensorflow-lite", ()),
    ],
)
def test_a_bug_report_is_a_few_lines_on_top_of_upstreams_build(name, upstream, axes):
    ((build_name, theirs),) = load(BUNDLED[upstream]).scenario.builds.items()
    ours = load(BUNDLED[name]).scenario.builds[build_name]
    assert (ours.steps, ours.axes) == (theirs.steps, axes)
    assert len(BUNDLED[name].read_text().splitlines()) <= 20


@pytest.mark.heavy
def test_one_onnx_case_runs_alone(lab):
    only = ["--set", "LEVEL=none", "--set", "FOLDING=off", "--case", "*empty-reduce-keep-input*"]
    done = lab.run("onnx-reducelogsum", "--target", "x86_64", *only)
    assert done.status == 0, done
    assert [case["outcome"] for case in done.check()["cases"]] == ["passed"]


@pytest.mark.heavy
def test_the_readmes_first_run_prints_what_the_readme_shows(lab):
    run = lab.run("sleef-erff")
    assert run.status == 0, run
    shown = re.search(r"```text\n(.*?)\n\.\.\.\n", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert shown in run.stdout
    assert [check["target"] for check in run.checks(verdict="fixed")] == ["x86_64/v1", "x86_64/v2"]


@pytest.mark.heavy
def test_sleef_at_o0_has_huge_frames(lab):
    run = lab.run("sleef-stack", "--target", "x86_64")
    assert run.status == 0, run
    base, patched = (check["metrics"]["max_stack"] for check in run.checks("avx2-frame"))
    assert base > 20_000 > 4096 > patched
    assert run.check("avx2-frame", side="patched")["verdict"] == "fixed"


@pytest.mark.heavy
def test_sleefs_rvv_functions_keep_their_bounds_at_every_length(lab):
    run = lab.run("""
        extends: sleef-accuracy
        targets: riscv64/rvv*
        checks:
          - name: within
            expect_isa: rvv
            ulp:
              library: lib/libsleef.so
              functions: ["Sleef_sin[df]x_u10rvvm[12]", "Sleef_atan2[df]x_u35rvvm[12]"]
              samples: 2000
          - {name: too-strict, ulp: {library: lib/libsleef.so, function: Sleef_sinfx_u35rvvm2, max: 1}}
    """)
    assert [check["outcome"] for check in run.checks()] == ["passed"] * 4 + ["failed"] * 4, run
    assert [len(check["cases"]) for check in run.checks("within")] == [8] * 4
    assert all(1 < check["metrics"]["max_ulp"] < 3.5 for check in run.checks("too-strict"))
