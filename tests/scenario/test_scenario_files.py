"""Scenarios as people write and save them."""

import codecs
import json

import jsonschema
import pytest
import yaml

from lab import api
from lab.scenario.load import bundled_scenarios

CLEAN = """\
description: Façade
targets: [x86_64]
matrix:
  VERSION: [3.10, no, 0755, 1e-5, 24:00:00, null]
checks:
  - name: a
    run: |
      echo one
      echo two
    timeout: 1m30s
"""


def read(tmp_path, data):
    (path := tmp_path / "my scénario.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return api.validate(path)


def refusal(tmp_path, data):
    with pytest.raises(api.UsageError) as caught:
        read(tmp_path, data)
    return str(caught.value).replace(f"{tmp_path}/my scénario.yaml", "FILE")


def test_scalars_mean_what_was_written(tmp_path):
    scenario = read(
        tmp_path, CLEAN + "  - {name: b, ulp: {library: l.so, function: Sleef_sinf_u10, max: 1e-5}}"
    )
    assert scenario.matrix.axes["VERSION"] == ("3.10", "no", "0755", "1e-5", "24:00:00", None)
    assert (scenario.checks[0].timeout, scenario.checks[1].kind.max) == (90, 1e-5)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("[x86_64]", "x86_64").rstrip(),
        "---\n" + CLEAN.replace("  ", "    ").replace("- name", "-   name") + "\n\n",
        "x-common: &common {timeout: 90, name: z}\n" + CLEAN.replace("timeout: 1m30s", "<<: *common"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, CLEAN)


def test_all_errors_come_at_once_with_line_key_and_fix(lab):
    lab.write(
        "s.yaml",
        """
        targets: [x86_64, aarch64/sve265]
        sources:
          a: {path: nowhere}
        biuld: make
        checks:
          - name: one
            run: "true"
            timout: 2m
            run: "false"
          - name: two
            run: "true"
            only: {feture: sve}
            timeout: soon
        """,
    )
    for command in ("validate", "run"):
        done = lab(command, "s.yaml")
        assert done.status == 2
        assert done.stderr.removeprefix("lab: ").splitlines() == [
            "s.yaml:1: targets[1]: unknown target `aarch64/sve265`; did you mean `aarch64/sve256`?",
            "s.yaml:3: sources.a.path: there is no `nowhere`; paths start from the scenario's folder",
            "s.yaml:4: biuld: unknown key `biuld`; did you mean `build`?",
            "s.yaml:8: checks[0].timout: unknown key `timout`; did you mean `timeout`?",
            "s.yaml:9: duplicate key `run`, first on line 7; remove one",
            "s.yaml:12: checks[1].only.feture: unknown selector key `feture`; did you mean `feature`?",
            "s.yaml:13: checks[1].timeout: `soon` is not a duration; write it like 30s, 2m or 1h30m",
        ]


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name:\xa0a\ntargets: x86_64\n", "FILE:1: there is a no-break space here"),
        ("checks:\n\t- name: a\n", "FILE:2: there is a tab here"),
        ("", "FILE:1: the file is empty"),
        ("- a\n", "FILE:1: a scenario is a mapping"),
        ("name: a\n", "nothing to do"),
        (b"name: a\ndescription: caf\xe9\n", "FILE:2: this is not UTF-8"),
        ("checks: [{name: a}]", "the check does nothing"),
        ("checks: [{name: a, run: x, pytest: y}]", "a check has one kind"),
        ("checks: [{name: a, run: x}, {name: a, run: y}]", "there is already a check `a`"),
        ("checks: [{name: a, run: x, stdout: '('}]", "not a regular expression"),
        ("builds: {a: {needs: b, steps: x}, b: {steps: x}}", "`b` must be listed before `a`"),
        ("build: x\nenv: {LAB_TARGET: y}", "the lab sets `LAB_TARGET` itself"),
        pytest.param("#" * (2 << 20), "larger than 1 MiB", id="size"),
        pytest.param("a: " + "[" * 5000, "nested more than 40 deep", id="nesting"),
        pytest.param(BOMB, "aliases expand to more than", id="aliases"),
        ("a: &a [*a]", "aliases expand to more than"),
    ],
)
def test_bad_input_is_refused_in_plain_words(tmp_path, text, message):
    assert message in refusal(tmp_path, text)


def test_too_many_cells_are_refused(lab):
    axes = ", ".join(f"A{n}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]" for n in range(12))
    done = lab.run(f"matrix: {{{axes}}}\nbuild: x")
    assert done.status == 2 and "the limit is 200,000" in done.stderr


def test_the_schema_takes_what_the_lab_takes_and_finds_a_wrong_key(lab):
    validator = jsonschema.Draft202012Validator(json.loads(lab("schema").stdout))
    for text in (CLEAN, *(path.read_text() for path in bundled_scenarios().values())):
        validator.validate(yaml.safe_load(text))
    assert not validator.is_valid({"checks": [{"name": "a", "run": "x", "timout": "1s"}]})
    assert not validator.is_valid({"biuld": "x"})
    partial = {"builds": {"a": {"sources": ["s"]}, "b": None}, "sources": {"t": None}}
    assert validator.is_valid(partial | {"extends": "sleef"})
    assert not validator.is_valid({"builds": {"a": {"sources": ["s"]}}})
    assert not validator.is_valid({"extends": "sleef", "builds": {"a": {"setps": "x"}}})


def test_listings_version_and_completion(lab):
    assert "sleef-accuracy" in {row["name"] for row in json.loads(lab("list", "--json").stdout)}
    assert "graviton2" in lab("targets").stdout
    assert lab("--version").stdout.startswith("lab ")
    assert "did you mean `run`?" in lab("rnu").stderr
    assert "complete" in lab("completion", "bash").stdout
    asking = {
        "_LAB_COMPLETE": "bash_complete",
        "COMP_WORDS": "lab run --target aarch64/sve2",
        "COMP_CWORD": "3",
    }
    assert lab(env=asking).stdout.split() == ["plain,aarch64/sve256", "plain,aarch64/sve2048"]


@pytest.mark.parametrize(
    ("recipe", "complaints"),
    [
        ("debain: libcerf", [":2: ", "`debian`?"]),
        (
            "debian: libcerf\n  without: a.patch\n  version: 5.1.0",
            [":3: recipe.without", ":4: recipe.version"],
        ),
        ("easybuild: ./x-1.0.eb", ["there is no `./x-1.0.eb`"]),
    ],
)
def test_each_mistake_in_a_recipe_is_named(lab, recipe, complaints):
    lab.write("s.yaml", f"recipe:\n  {recipe}\n")
    done = lab("validate", "s.yaml")
    assert done.status == 2 and all(one in done.stderr for one in complaints), done.stderr
