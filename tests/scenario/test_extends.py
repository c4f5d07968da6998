"""`extends`: a scenario on top of another."""

import pytest

from lab.errors import UsageError
from lab.scenario.load import load
from tests.support import diff

LIBRARY = """
description: The library.
packages: [make]
sources: {lib: {path: lib}}
targets: x86_64
env: {N: 42, KEPT: 1}
build: |
  mkdir $PREFIX/lib
  for file in $SRC/lib/*.c; do CCACHE_LOGFILE=$OUT/ccache.log $CC -DN=$N -c $file; done
  $CC -shared -o $PREFIX/lib/libn.so *.o
checks: {name: own, run: test -f n.o}
"""


def loaded(tmp_path, child, parent=LIBRARY):
    (tmp_path / "up/lib").mkdir(parents=True, exist_ok=True)
    (tmp_path / "up/library.yaml").write_text(parent)
    (tmp_path / "bug.yaml").write_text(child)
    return load(tmp_path / "bug.yaml").scenario


def test_mappings_merge_packages_add_and_lists_are_replaced(tmp_path):
    child = "extends: up/library.yaml\npackages: m4\nenv: {N: 1}\ntargets: [aarch64]\n"
    scenario = loaded(tmp_path, child)
    assert (scenario.name, scenario.description, scenario.extends) == ("bug", "", None)
    assert (scenario.packages, scenario.env) == (("m4", "make"), {"N": "1", "KEPT": "1"})
    assert [row.name for row in scenario.targets] == ["aarch64"]
    assert [check.name for check in scenario.checks] == ["own"]
    assert scenario.sources["lib"].path == "up/lib"


def test_each_files_paths_start_from_its_own_folder(tmp_path):
    (tmp_path / "up").mkdir()
    for name in ("up/theirs.patch", "up/fix.patch", "ours.patch", "theirs.patch"):
        (tmp_path / name).touch()
    parent = LIBRARY.replace("path: lib", "from: {path: lib}, patches: theirs.patch")
    parent += "change: {patches: {lib: [{file: fix.patch}]}}\n"
    scenario = loaded(tmp_path, "extends: up/library.yaml\nsources: {lib: {patches: ours.patch}}\n", parent)
    assert scenario.sources["lib"].places[0].path == "up/lib"
    assert [patch.file for patch in scenario.sources["lib"].patches] == ["up/theirs.patch", "ours.patch"]
    assert scenario.change.patches["lib"][0].file == "up/fix.patch"


def test_another_place_for_a_source_drops_the_old_ones_sum(tmp_path):
    scenario = loaded(
        tmp_path, "extends: onednn\nsources: {onednn: {git: https://example.org/x, ref: main}}\n"
    )
    assert [(place.ref, place.sha256) for place in scenario.sources["onednn"].places] == [("main", None)]


def test_a_short_build_comes_after_the_inherited_ones(tmp_path):
    scenario = loaded(tmp_path, "extends: onednn\nbuild: make\nchecks: []\n")
    assert [(name, build.needs) for name, build in scenario.stack.items()] == [
        ("onednn", ()),
        ("build", ("onednn",)),
    ]
    assert not scenario.checks


@pytest.mark.parametrize(
    ("child", "message"),
    [
        ("name: a\nextends: onedn\n", r"bug.yaml:2: extends: .*`onednn`"),
        ("extends: none.yaml\n", r"bug.yaml:1: extends: there is no `none.yaml`"),
        ("extends: bug.yaml\n", r"bug.yaml:1: extends: `bug.yaml` leads back"),
        ("extends: [onednn, sleef]\n", r"bug.yaml:1: extends: expected one"),
        ("extends: onednn\nbuild:\n  - make\n  - {rnu: x, run: y}\n", r"bug.yaml:4: build\[1\].rnu: "),
        ("extends: onednn\nsources: [a]\n", r"bug.yaml:2: sources: expected a mapping"),
        ("extends: onednn\nbuilds:\n  onednn: {env: x}\n", r"bug.yaml:3: builds.onednn.env: expected"),
        ("extends: onednn\nsources:\n  onednn: {patches: none}\n", r"bug.yaml:3: .*there is no `none`"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, child, message):
    with pytest.raises(UsageError, match=message):
        loaded(tmp_path, child)


def test_a_mistake_in_the_extended_file_is_named_there(tmp_path):
    with pytest.raises(UsageError, match=r"library.yaml:2: descriptoin"):
        loaded(tmp_path, "extends: up/library.yaml\n", LIBRARY.replace("description", "descriptoin"))


def test_a_pull_requests_scenario_extends_nothing_outside_its_repository(tmp_path):
    loaded(tmp_path, "extends: up/library.yaml\n")
    (checkout := tmp_path / "checkout").mkdir()
    (checkout / "link.yaml").symlink_to("../up/library.yaml")
    for name in ("../up/library.yaml", "link.yaml"):
        with pytest.raises(UsageError, match="outside the repository"):
            load(checkout / "a.yaml", f"extends: {name}\n", within=checkout)
    assert load(checkout / "a.yaml", "extends: onednn\n", within=checkout).scenario.builds


def test_it_shares_the_build_and_the_objects_of_what_it_extends_and_replays_without_it(lab):
    lab.write("up/library.yaml", LIBRARY.replace("packages: [make]\n", ""))
    lab.write("up/lib/n.c", source := "int n(void) { return N; }\n")
    lab.write("up/lib/other.c", "int other(void) { return 1; }\n")
    lab.write("app/app.c", "int n(void);\nint main(void) { return n() != 43; }\n")
    lab.write("fix.patch", diff("n.c", source, source.replace("N;", "N + 1;")))
    assert lab.run("up/library.yaml").status == 0
    run = lab.run("""
        extends: up/library.yaml
        sources: {app: {path: app}}
        change: {patches: {lib: fix.patch}}
        builds:
          app: {sources: app, needs: build, steps: $CC -o app $SRC/app/app.c -L$PREFIX_build/lib -ln}
        checks: {name: answer, run: ./app}
    """)
    assert run.check(side="patched")["verdict"] == "fixed", run
    assert run.build("build", side="base")["cached"]
    (log,) = run.folder.glob("out/builds/build/*patched*/ccache.log")
    assert [log.read_text().count(f"Result: {what}") for what in ("cache_miss", "direct_cache_hit")] == [1, 1]
    # Base's two objects and the patched one. Overlayfs copies the one that the patched side only reads.
    assert len(list((lab.cache / "ccache").rglob("*R"))) == 3

    (lab.folder / "up/library.yaml").unlink()
    assert lab("repro", run.folder).status == 0


OPTIONS = """
targets: x86_64
env: {OPTIONS: ""}
builds: {lib: {steps: echo "built with $OPTIONS" > $PREFIX/options}}
"""


def test_an_inherited_build_is_made_for_each_value_of_an_axis_that_it_reads(lab):
    lab.write("up.yaml", OPTIONS)
    run = lab.run("""
        extends: up.yaml
        matrix: {MODE: [good, bad]}
        env: {OPTIONS: -D$MODE}
        build: cp $PREFIX_lib/options .
        checks: {name: options, run: "! grep bad options"}
    """)
    assert [check["outcome"] for check in run.checks()] == ["passed", "failed"], run


@pytest.mark.parametrize(
    ("child", "axes"),
    [
        ("env: {CFLAGS: -O$LEVEL}", ("LEVEL",)),
        ("change: {env: {OPTIONS: $LEVEL}}", ("LEVEL",)),
        ("env: {OTHER: $LEVEL}", ()),
        ("env: {CFLAGS: -O$LEVEL}\nbuilds: {lib: {axes: []}}", ()),
    ],
)
def test_an_inherited_build_takes_only_the_axes_that_reach_it(tmp_path, child, axes):
    child = f"extends: up/library.yaml\nmatrix: {{LEVEL: [0, 2]}}\nbuild: make\n{child}\n"
    assert loaded(tmp_path, child, OPTIONS).stack["lib"].axes == axes
