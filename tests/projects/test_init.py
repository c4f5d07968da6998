import shutil
from pathlib import Path

import pytest

from lab.scenario.load import load

PROJECTS = Path(__file__).parents[1] / "data/starter"
CMAKE = "project(x C)\nenable_testing()\nadd_test(NAME t COMMAND t)\n"


def written(lab):
    return load(lab.folder / "scenario.yaml").scenario


@pytest.mark.parametrize("kind", ["cmake", "meson", "autotools", "python"])
def test_the_first_scenario_finds_that_char_is_unsigned_on_arm(lab, kind):
    shutil.copytree(PROJECTS / kind, lab.folder, dirs_exist_ok=True)
    assert kind in lab("init").stdout

    done = lab.run("scenario.yaml", "--target", "x86_64", "--target", "aarch64/neoverse-n1")

    assert done.status == 1, done
    assert {build["outcome"] for build in done.builds()} == {"passed"}, done
    assert done.check(target="x86_64")["outcome"] == "passed", done
    on_arm = done.check(target="aarch64/neoverse-n1")
    assert on_arm["outcome"] == "failed", done
    outcomes = {case["name"].removesuffix(".sh")[-6:]: case["outcome"] for case in on_arm["cases"]}
    assert outcomes == {"starts": "passed", "signed": "failed"}


def test_a_project_without_tests_is_only_built(lab):
    lab.write("CMakeLists.txt", "project(x C)\nadd_library(x x.c)\n# add_test(NAME t COMMAND t)\n")
    lab.write("x.c", "int x;\n")
    lab.write("build/CMakeCache.txt", "")
    lab.write("build/CTestTestfile.cmake", "add_test(stale t)\n")
    lab("init")
    assert not written(lab).checks
    done = lab.run("scenario.yaml", "--target", "x86_64")
    assert (done.status, "BUILT: nothing was tested" in done.stdout) == (0, True), done


def test_an_edit_of_the_scenario_alone_builds_nothing_again(lab):
    lab.write("Makefile", "all:\n\techo $$$$ > made\n")
    lab("init")
    first = lab.run("scenario.yaml", "--target", "x86_64")
    lab.write(
        "scenario.yaml", (lab.folder / "scenario.yaml").read_text() + "checks: [{name: a, run: cat made}]\n"
    )
    second = lab.run(".", "--target", "x86_64")
    assert (first.build()["cached"], second.build()["cached"]) == (False, True)
    assert second.check("a")["outcome"] == "passed"


def test_a_scenario_is_replaced_only_when_asked(lab):
    lab.write("CMakeLists.txt", CMAKE)
    mine = lab.write("scenario.yaml", "# mine\n")
    done = lab("init")
    assert (done.status, mine.read_text()) == (2, "# mine\n")
    assert "--force" in done.stderr
    assert lab("init", "--force").status == 0
    assert written(lab).checks


@pytest.mark.parametrize(
    ("files", "arguments", "complaint"),
    [
        ({}, [], "found no CMake"),
        ({"CMakeLists.txt": CMAKE}, ["--kind", "meson"], "no meson.build"),
        ({"pyproject.toml": "[project]\nname = x\n"}, [], "pyproject.toml: Invalid value (at line 2"),
    ],
)
def test_what_cannot_be_read_is_named_and_nothing_is_written(lab, files, arguments, complaint):
    for name, text in files.items():
        lab.write(name, text)
    done = lab("init", *arguments)
    assert done.status == 2
    assert complaint in done.stderr
    assert not (lab.folder / "scenario.yaml").exists()


@pytest.mark.parametrize(
    ("pyproject", "chosen", "other"),
    [
        ("[tool.ruff]\n", "cmake", "python"),
        ("build-system.requires = ['scikit_build_core>=1']\n", "python", "cmake"),
    ],
)
def test_of_two_build_systems_the_outer_one_is_chosen(lab, pyproject, chosen, other):
    lab.write("CMakeLists.txt", CMAKE)
    lab.write("pyproject.toml", pyproject)
    said = lab("init").stdout
    assert f"{chosen}." in said
    assert other in said


@pytest.mark.parametrize(
    ("folder", "name"), [("my: 'app' #2", "my-app-2"), ("计算", "project"), ("null", "null")]
)
def test_any_folder_name_gives_a_valid_scenario(lab, folder, name):
    lab.folder = lab.write(f"{folder}/CMakeLists.txt", CMAKE).parent
    lab("init")
    assert written(lab).name == name
