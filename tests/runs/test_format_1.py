"""What was stored in format 1 opens, whole, in every release. Never regenerate tests/data/format-1."""

import json
import shutil

import pytest

from lab import api
from lab.reports import FORMATS
from lab.results import folder
from lab.results.model import RecipeInfo
from lab.runs import folders
from tests.conftest import ROOT

STORED = ROOT / "tests/data/format-1"

# What each format must still say of the stored run's regression.
SHOWN = dict.fromkeys(FORMATS, ("sums", "SIZE=9", "regressed", "FAILED")) | {
    "junit": ('<testsuites name="sums"', "SIZE=9", "<failure"),
    "easybuild": ("**FAILED**",),
}


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_no_field_is_lost_in_reading(tmp_path):
    folder.write(folder.Run(tmp_path, api.open_run(STORED / "run").results))
    old, new = (json.loads((place / "results.json").read_text()) for place in (STORED / "run", tmp_path))
    assert holds(new, old | {"format": new["format"]})


@pytest.mark.parametrize("name", ["run", "run/results.json", "run.lab.tar.gz"])
def test_it_is_reported_in_every_format(lab, name):
    for format in FORMATS:
        done = lab("report", STORED / name, "--format", format)
        assert done.status == 0 and not [word for word in SHOWN[format] if word not in done.stdout], done
    assert "sum regressed only with SIZE=9" in lab("report", STORED / name).stdout


def test_the_bundle_replays(lab):
    done = lab("repro", STORED / "run.lab.tar.gz", "--target", "aarch64/sve256", "--check", "sum")
    assert done.status == 1 and "Reproduced: it failed in the same way" in done.stdout, done


def test_a_later_format_is_refused_clearly(lab):
    later = shutil.copytree(STORED / "run", lab.folder / "later") / "results.json"
    later.write_text(json.dumps(json.loads(later.read_text()) | {"format": 99}))
    done = lab("report", later)
    assert done.status == 2 and "Upgrade archlab" in done.stderr


def test_what_was_stored_only_in_words_gets_its_field(tmp_path):
    shutil.copytree(STORED / "run", run := tmp_path / "run")
    results, spec = (json.loads((run / name).read_text()) for name in ("results.json", "recipe.json"))
    results["checks"][0] |= {"name": "a-1.eb", "outcome": "failed", "reason": "exit status 7"}
    side = spec["variants"][0]
    side["document"]["checks"] = [{"name": "a-1.eb", "run": "python3 $SRC/lab-scripts/eb_install.py $SRC/a"}]
    side["document"]["sources"]["lab-scripts"] = {"path": "."}
    (local, *_) = side["sources"]
    side["sources"]["a"] = {"origin": "https://example.org/a.git v1", "sha256": "1" * 64, "commit": "2" * 40}
    for name, data in (("results.json", results), ("recipe.json", spec)):
        (run / name).write_text(json.dumps(data))

    opened = api.open_run(run)
    base = folders.read_spec(opened).sides[0]
    assert base.recipe == opened.results.scenario.recipe == RecipeInfo(kind="easybuild", checks=("a-1.eb",))
    assert (opened.results.tested, opened.results.checks[0].exit_status) == (True, 7)
    assert base.sources[local].is_local and base.sources["a"].repository == "https://example.org/a.git"
