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


def test_only_what_debian_can_supply_is_a_missing_package(lab):
    lab.write("Makefile", "t: t.c\n\tcc t.c -o t -lyaml\ncheck:\n\t./t\n")
    lab.write("t.c", "#include <yaml.h>\nint main(void) { return 0; }\n")
    done = lab.run(".", *BOTH)
    assert (done.status, {one["package"] for one in done.results["installed"]}) == (0, {"libyaml-dev"}), done

    for header in ('"simd.h"', "<immintrin.h>", "<sys/io.h>"):
        lab.write("t.c", f"#include {header}\nint main(void) {{ return 0; }}\n")
        done = lab.run(".", "--target", "aarch64")
        assert (done.status, done.build()["outcome"]) == (1, "failed"), done


def test_a_folder_that_its_user_has_configured_and_built(lab):
    shutil.copytree(STARTER / "autotools", lab.folder, dirs_exist_ok=True)
    build = "(autoreconf -i && ./configure && make check) > /dev/null 2>&1 && tar cz . | base64"
    tree = lab("exec", "--target", "x86_64", "--", build).stdout.partition("\n")[2]
    subprocess.run("base64 -d | tar xz", shell=True, input=tree, text=True, cwd=lab.folder, check=True)
    done = lab.run(".", "--target", "aarch64")
    outcomes = {case["name"]: case["outcome"] for case in done.check()["cases"]}
    assert outcomes == {"starts.sh": "passed", "signed.sh": "failed"}, done


def test_sve_code_that_the_project_leaves_off_is_run(lab):
    lab.write("Makefile", "t: t.c\n\t$(CC) t.c -o t\ncheck:\n\t./t\n")
    # Other targets keep the project's own flags.
    plain = "#if __AVX__ || __ARM_FEATURE_DOTPROD && !__ARM_FEATURE_BF16\n#error\n#endif\nint main(void) {}\n"
    sve = "#ifdef __ARM_FEATURE_SVE\n#include <arm_sve.h>\nint main(void) { return svcntb() != 16; }\n#else\n"
    lab.write("t.c", plain)
    lab.write("sve.patch", diff("t.c", plain, f"{sve}{plain}#endif\n"))
    done = lab.run(".", "--patch", "sve.patch")
    kept = {check["target"] for check in done.checks(side="patched", verdict="unchanged")}
    assert kept == {"x86_64", "x86_64/v2", "aarch64/cortex-a72", "aarch64/neoverse-n1", "aarch64/sve128"}, (
        done
    )
    assert len(done.checks(verdict="regressed")) == 4


def test_a_patch_that_brings_the_first_tests_has_them_run(lab):
    lab.write("Makefile", "all:\n")
    lab.write("t", "#!/bin/sh\nexit 1\n").chmod(0o755)
    lab.write("tests.patch", diff("Makefile", "all:\n", "all:\ncheck:\n\t./t\n"))
    done = lab.run(".", "--patch", "tests.patch", "--target", "x86_64")
    assert (done.status, done.check(side="patched")["outcome"]) == (1, "failed"), done


@pytest.mark.parametrize(
    "after",
    ["all:\n", "all:\ncheck: a b\na:\n\t./t\nb:\n\tcc absent.c -o b\n\t./b\n"],
    ids=["gone", "broken"],
)
def test_a_change_that_loses_tests_breaks_the_run(lab, after):
    lab.write("t", "#!/bin/sh\nexit $#\n").chmod(0o755)
    lab.write("Makefile", "all:\ncheck: a b\na:\n\t./t\nb:\n\t./t < /dev/null\n")
    commit_all(lab.folder)
    lab.write("Makefile", after)
    done = lab.run(".", "--base", "main", "--target", "x86_64", "--fail-on", "regression")
    assert done.status == 1, done


@pytest.mark.parametrize(
    ("lists", "advice"),
    [
        ("cmake_minimum_required(VERSION 99.0)", "set `image`, `conda` or `python`"),
        ("cmake_minimum_required(VERSION 3.16)\nadd_subdirectory(extern/simd)", "git submodule update"),
    ],
)
def test_what_the_checkout_or_the_image_lacks_is_no_fault_of_the_project(lab, lists, advice):
    lab.write("CMakeLists.txt", lists)
    lab.write(".gitmodules", '[submodule "simd"]\n\tpath = extern/simd\n')
    (lab.folder / "extern/simd").mkdir(parents=True)
    done = lab.run(".", "--target", "x86_64")
    assert (done.status, advice in done.build()["reason"]) == (3, True), done


def test_a_library_that_came_with_the_project_is_kept(lab):
    lab.write("f.c", "int f(void) { return 0; }\n")
    subprocess.run("cc -c f.c && ar r libf.a f.o && rm f.[co]", shell=True, cwd=lab.folder, check=True)
    lab.write("t.c", "int f(void);\nint main(void) { return f(); }\n")
    lab.write("Makefile", "t: t.c libf.a\n\tcc $^ -o t\ncheck:\n\t./t\n")
    done = lab.run(".", "--target", "x86_64")
    assert (done.status, done.check()["outcome"]) == (0, "passed"), done


def test_an_optional_extension_that_does_not_compile_is_no_pass(lab):
    extension = "Extension('fast', ['fast.c'], optional=True)"
    lab.write(
        "setup.py", f"from setuptools import *\nsetup(name='x', py_modules=[], ext_modules=[{extension}])\n"
    )
    lab.write("fast.c", "#include <arm_neon.h>\n")
    lab.write("test_x.py", "def test_it():\n    assert 1\n")
    done = lab.run(".", "--target", "x86_64")
    assert (done.status, done.build()["outcome"]) == (1, "failed"), done
    assert "arm_neon.h" in done.stdout


def test_the_time_limits_of_pytests_plugins_allow_for_emulation(lab):
    lab.write("setup.py", "from setuptools import *\nsetup(name='x', py_modules=[])\n")
    lab.write("requirements-test.txt", "hypothesis\npytest-timeout\n")
    lab.write(
        "test_x.py",
        """
        import time, pytest
        from hypothesis import given, strategies

        @pytest.mark.timeout(0.3)
        def test_timeout():
            time.sleep(0.4)

        @given(strategies.booleans())
        def test_deadline(value):
            time.sleep(0.4)
        """,
    )
    done = lab.run(".", "--target", "x86_64,x86_64/v2")
    passed = {check["target"]: check["metrics"]["passed"] for check in done.checks()}
    assert passed == {"x86_64": 0, "x86_64/v2": 2}, done
