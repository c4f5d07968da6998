"""`--upstream-tests` for easyconfigs, and what `eb --upload-test-report` is stricter about."""

import pytest

from tests.recipes import tally
from tests.recipes.tally import easyconfig

PACKAGE = {
    "pyproject.toml": """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "tally"
version = "1.0"
optional-dependencies = {test = ["toolz"]}
[tool.setuptools]
packages = ["tally"]
""",
    "tally/__init__.py": "",
    "tally/forgotten/__init__.py": "",
    "tests/test_tally.py": """
def test_top():
    import tally, toolz, six
def test_below():
    import tally.forgotten
""",
}
REBUILD = "check:\n\t$(CC) $(CFLAGS) -o $(OUT) $(SRC)"
CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(tally C)
add_executable(tally tally.c)
install(TARGETS tally)
option(TALLY_TESTS "Build the tests" OFF)
if(TALLY_TESTS)
  enable_testing()
  add_executable(sign tally.c)
  add_test(NAME sign COMMAND sign test)
endif()
"""


def bundle(lab, version, files=PACKAGE):
    lab.write("tally-1.0.tar.xz", tally.tarball(files))
    other = {"pyproject.toml": PACKAGE["pyproject.toml"].replace("tally", "other"), "other/__init__.py": ""}
    lab.write("other-1.0.tar.xz", tally.tarball(other))
    text = f"""
        easyblock = 'PythonBundle'
        name = 'tally'
        version = '{version}'
        homepage = description = ''
        toolchain = {{'name': 'GCCcore', 'version': '13.3.0'}}
        builddependencies = [('binutils', '2.42')]
        dependencies = [('Python', '3.12.3')]
        exts_list = [('other', '1.0', {{'source_tmpl': 'other-1.0.tar.xz'}})]
        exts_list += [(name, version, {{'source_tmpl': 'tally-1.0.tar.xz'}})]
        """
    return lab.write("tally.eb", text).name


def test_a_bundles_own_tests_see_only_what_was_installed(lab):
    done = lab.run(bundle(lab, "1.0"), "--target", "x86_64", "--upstream-tests", "--pip", "six")
    cases = {case["name"].rpartition("::")[2]: case["outcome"] for case in done.check("tally-tests")["cases"]}
    assert (done.status, cases) == (1, {"test_top": "passed", "test_below": "failed"}), done
    assert done.check("tally.eb")["outcome"] == "passed"
    assert "The easyconfig runs no test suite." in done.build()["notes"]
    assert "leaves out the other extensions: other." in done.stdout


def test_another_version_is_no_success_and_scripts_that_pytest_cannot_load_are_no_failure(lab):
    script = {"tests/test_tally.py": "import unittest\ndef test_nothing(): pass\nunittest.main()\n"}
    done = lab.run(bundle(lab, "1.1", PACKAGE | script), "--target", "x86_64", "--upstream-tests")
    assert (done.status, "tally 1.1" in done.log(done.check("tally.eb"))) == (1, True), done
    assert done.check("tally-tests")["outcome"] == "error"
    assert "**FAILED**" in lab("report", done.folder, "--format", "easybuild").stdout


@pytest.mark.parametrize("system", ["cmake", "make"])
def test_tests_are_built_with_the_easyconfigs_own_flags(lab, system):
    text = easyconfig(more="runtest = None\nchecksums = []\nbuildopts = 'CFLAGS=-funsigned-char'")
    files = {"tally.c": tally.MAIN, "Makefile": tally.MAKEFILE.replace("check: tally", REBUILD)}
    if system == "cmake":
        files = {"tally.c": tally.MAIN, "CMakeLists.txt": CMAKE}
        text = text.replace("ConfigureMake", "CMakeMake")
        text += "skipsteps = []\nconfigopts = '-DCMAKE_C_FLAGS=-funsigned-char'\n"
    lab.write("tally-1.0.tar.xz", tally.tarball(files))
    lab.write("tally.eb", text)
    done = lab.run("tally.eb", "--target", "x86_64", "--upstream-tests")
    assert (done.status, done.check("tally.eb")["outcome"]) == (1, "passed"), done
    assert "the tally is 256" in done.check("tally-tests")["excerpt"]
