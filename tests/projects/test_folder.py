"""`lab run .`, with no scenario."""

import shutil
import subprocess

import pytest

from tests.conftest import ROOT
from tests.forges.conftest import github  # noqa: F401
from tests.support import commit_all, diff, git

STARTER = ROOT / "tests/data/starter"
BOTH = ("--target", "x86_64,aarch64/sve256")
SOURCE = (STARTER / "make/check.c").read_text()
MENDED = SOURCE.replace("    char byte", "    signed char byte")


def verdicts(done, target):
    return {case["name"]: case["verdict"] for case in done.check(side="patched", target=target)["cases"]}


def test_the_working_tree_against_a_revision(lab):
    shutil.copytree(STARTER / "make", lab.folder, dirs_exist_ok=True)
    commit_all(lab.folder)
    lab.write("check.c", MENDED)
    # Left by the user's own build, and newer than its source. It would fail on each target.
    shutil.copy(shutil.which("false"), lab.folder / "chars")
    before = git(lab.folder, "status", "--porcelain")

    done = lab("run", ".", "--base", "main", *BOTH, "--out", lab.cache / "run")

    assert done.status == 0, done
    assert verdicts(done, "x86_64") == {"./chars": "unchanged", "./chars signed": "unchanged"}
    assert verdicts(done, "aarch64/sve256") == {"./chars": "unchanged", "./chars signed": "fixed"}
    assert git(lab.folder, "status", "--porcelain") == before


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--base", "mian"], "no branch, tag or commit `mian`"), (["--kind", "cmak"], "cmake")],
)
def test_a_wrong_option_is_named(lab, arguments, complaint):
    lab.write("Makefile", "all:\n")
    commit_all(lab.folder)
    done = lab.run(".", *arguments)
    assert (done.status, complaint in done.stderr) == (2, True), done


def test_a_test_target_that_runs_nothing_is_no_pass(lab):
    lab.write("Makefile", "all:\ntest:\n\tcp Makefile test\n")
    done = lab.run(".", "--target", "x86_64")
    assert done.status == 3, done
    assert "ran no test" in done.check()["reason"]


@pytest.mark.heavy
def test_a_patch_and_a_pull_request(lab, github):  # noqa: F811
    broken = SOURCE.replace("byte < 0", "byte > 0")
    github.push_main({"check.c": SOURCE, "Makefile": (STARTER / "make/Makefile").read_text()})
    github.push(1, {"check.c": broken})
    lab.write("break.patch", diff("check.c", SOURCE, broken))

    for arguments in (
        [STARTER / "make", "--patch", "break.patch"],
        [github.checkout, "--pr", github.pull_url()],
        ["--pr", github.pull_url()],
    ):
        done = lab.run(*arguments, "--target", "x86_64")
        assert done.status == 1, done
        assert verdicts(done, "x86_64") == {"./chars": "unchanged", "./chars signed": "regressed"}


@pytest.mark.heavy
def test_only_what_debian_can_supply_is_a_missing_package(lab):
    lab.write("Makefile", "t: t.c\n\tcc t.c -o t -lz\ncheck:\n\t./t\n")
    lab.write("t.c", "#include <zlib.h>\nint main(void) { return !zlibVersion(); }\n")
    done = lab.run(".", *BOTH)
    assert (done.status, {build["outcome"] for build in done.builds()}) == (3, {"error"}), done
    assert "--package zlib1g-dev`" in done.stdout
    assert lab.run(".", *BOTH, "--package", "zlib1g-dev").status == 0

    for header in ('"simd.h"', "<immintrin.h>", "<sys/io.h>"):
        lab.write("t.c", f"#include {header}\nint main(void) {{ return 0; }}\n")
        done = lab.run(".", "--target", "aarch64")
        assert (done.status, done.build()["outcome"]) == (1, "failed"), done


@pytest.mark.heavy
def test_a_folder_that_its_user_has_configured_and_built(lab):
    shutil.copytree(STARTER / "autotools", lab.folder, dirs_exist_ok=True)
    subprocess.run("autoreconf -i && ./configure && make check", shell=True, cwd=lab.folder, check=True)
    done = lab.run(".", "--target", "aarch64")
    outcomes = {case["name"]: case["outcome"] for case in done.check()["cases"]}
    assert outcomes == {"starts.sh": "passed", "signed.sh": "failed"}, done


@pytest.mark.heavy
def test_sve_code_that_the_project_leaves_off_is_run(lab):
    lab.write("Makefile", "t: t.c\n\t$(CC) t.c -o t\ncheck:\n\t./t\n")
    lab.write(
        "t.c",
        """
        #ifdef __ARM_FEATURE_SVE
        #include <arm_sve.h>
        int main(void) { return svcntb() != 16; }
        #else
        int main(void) { return 0; }
        #endif
        """,
    )
    done = lab.run(".")
    passed = {check["target"] for check in done.checks(outcome="passed")}
    assert passed == {"x86_64", "aarch64/neoverse-n1", "aarch64/sve128"}, done
    assert len(done.checks(outcome="failed")) == 4
