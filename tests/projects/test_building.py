"""`lab run .` builds what the project's users build."""

import json
import subprocess

import pytest

from tests.projects.changes import CMAKE, FAILS, MAKEFILE, PASSES, cases, run_change, run_folder, write
from tests.support import commit_all, diff, git

RELEASE = CMAKE + "set(CMAKE_BUILD_TYPE Release)\ntarget_compile_options(t PRIVATE -Wall -Werror)\n"
NEEDS_X = "#ifndef X\n#error X is not defined\n#endif\n" + PASSES


def test_a_release_build_keeps_its_flags_and_its_asserts_can_fail(lab):
    unused = "#include <assert.h>\nint main(int n, char **words) { int r = n; assert(r == 2); }\n"
    done = run_change(lab, {"CMakeLists.txt": RELEASE, "t.c": PASSES}, {"t.c": unused})
    assert done.build(side="patched", axes={"ASSERTS": None})["verdict"] == "regressed", done
    assert cases(done, side="patched", axes={"ASSERTS": "-UNDEBUG"}) == {"t": "regressed"}


@pytest.mark.parametrize(
    ("files", "test"),
    [
        ({"CMakeLists.txt": CMAKE + "set(CMAKE_BUILD_TYPE Debug)\n"}, "ifdef"),
        ({"CMakeLists.txt": CMAKE}, "ifndef"),
        (
            {
                "meson.build": "project('p', 'c', default_options: 'buildtype=debug')\n"
                "executable('t', 't.c')\n"
            },
            "ifdef",
        ),
    ],
)
def test_only_a_project_with_no_build_type_is_optimised_by_the_lab(lab, files, test):
    done = run_folder(lab, files | {"t.c": f"#{test} __OPTIMIZE__\n#error\n#endif\n{PASSES}"})
    assert done.status == 0, done


def test_presets_and_defines(lab):
    def presets(*names):
        listed = [
            {"name": name, "binaryDir": "b", "cacheVariables": {"CMAKE_C_FLAGS": f"-D{name}"}}
            for name in names
        ]
        return {"CMakePresets.json": json.dumps({"version": 3, "configurePresets": listed})}

    assert run_folder(lab, {"CMakeLists.txt": CMAKE, "t.c": NEEDS_X} | presets("X")).status == 0
    assert run_folder(lab, presets("X", "Y")).status == 1
    assert run_folder(lab, {}, "--preset", "X").status == 0
    assert run_folder(lab, {}, "-D", "CMAKE_C_FLAGS=-DX -DQUOTED='$(id)'").status == 0


def test_a_makefile_takes_words_and_another_test_command(lab):
    files = {"Makefile": "SRC += t.c\nt: $(SRC)\ncheck:\n\tfalse\n", "t.c": NEEDS_X}
    done = run_folder(lab, files, "--build-option", "CFLAGS=-DX -O1", "--test-command", "./t")
    assert (done.status, done.check()["kind"]) == (0, "run"), done


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["p", "-D", "A=1"], "--build-option"),
        (["p", "-D", "A"], "NAME=VALUE"),
        (["sleef-erff", "--preset", "a"], "no scenario"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(lab, arguments, complaint):
    write(lab, {"Makefile": MAKEFILE})
    done = lab.run(*arguments)
    assert (done.status, complaint in done.stderr) == (2, True), done


@pytest.mark.parametrize(("recipe", "status"), [("$(MAKE) -C $$d;", 1), ("$(MAKE) -C $$d || true;", 0)])
def test_a_folder_that_fails_to_build_is_noticed_unless_the_makefile_allows_for_it(lab, recipe, status):
    files = {f"{d}/{name}": text for d in "ab" for name, text in (("t.c", PASSES), ("Makefile", "all: t\n"))}
    top = {"Makefile": f"all:\n\tfor d in a b; do {recipe} done\ncheck:\n\tb/t\n"}
    assert run_change(lab, files | top, {"a/t.c": "syntax error\n"}).status == status


def test_a_shipped_configure_is_used_until_a_change_outdates_it(lab):
    code = "AC_INIT([p], [1])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    files = {"configure.ac": code, "configure": "#!/bin/sh\nexit 1\n", "Makefile.in": MAKEFILE, "t.c": PASSES}
    assert run_folder(lab, files).build()["step"] == "configure"
    done = run_change(lab, files, {"configure.ac": code.replace("AC_OUTPUT", "AC_MSG_ERROR([no])")})
    assert [build["outcome"] for build in done.builds()] == ["passed", "failed"], done


@pytest.mark.parametrize("in_git", [True, False])
def test_nothing_of_the_users_own_build_changes_the_verdict(lab, in_git):
    makefile = """\
CFLAGS = -MD
all: u
u: u.o
arch.h:
\techo "#define ARCH \\"$$(uname -m)\\"" > $@
t.ok: t.c arch.h
\t$(CC) t.c -o t
\t./t
\ttouch $@
check: t.ok run-u
run-u: u
\t./u
-include u.d
"""
    on_arm = "#include \"arch.h\"\nint main(void) { return ARCH[0] == 'a'; }\n"
    reads = '#include <stdio.h>\nint main(void) { return !fopen("inputs/data/sample.o", "r"); }\n'
    write(lab, {"Makefile": makefile, "t.c": on_arm, "u.c": reads, "inputs/data/sample.o": "\x7fELF"})
    if in_git:
        write(lab, {"tracked.o": "\x7fELF", "u.c": reads.replace("inputs/data/sample", "tracked")})
        commit_all(lab.folder / "p")
    subprocess.run(["make", "-s", "check"], cwd=lab.folder / "p", check=True)
    done = run_folder(lab, {}, target="aarch64")
    assert cases(done, "outcome") == {"./t": "failed", "./u": "passed"}, done


def test_git_describes_the_copy_and_its_history_stays_here(lab):
    recipe = "all: t\n\tgit describe\n\tgit describe --dirty | grep '^v1.2-1-g[0-9a-f]*$$'\n"
    recipe += "\t! git log | grep SECRET\n"
    write(lab, {"Makefile": recipe, "t.c": PASSES})
    commit_all(folder := lab.folder / "p")
    assert run_folder(lab, {}).status == 3
    git(folder, "tag", "v1.2")
    git(folder, "commit", "--allow-empty", "-m", "SECRET")
    assert run_folder(lab, {}, target="x86_64,aarch64").status == 0


def test_a_folder_sees_its_siblings_and_takes_patches_from_either_place(lab):
    includes = '#include "../common/n.h"\nint main(void) { return N; }\n'
    write(lab, {"common/n.h": "#define N 0 /* SIBLING */\n", "lib/t.c": includes, "lib/Makefile": MAKEFILE})
    commit_all(lab.folder / "p")
    for name in ("t.c", "lib/t.c"):
        lab.write("break.patch", diff(name, includes, FAILS))
        done = lab.run("p/lib", "--patch", "break.patch", "--target", "x86_64")
        assert cases(done, side="patched") == {"./t": "regressed"}, done
    bundled = lab("bundle", done.folder, "--out", "b.tar.gz")
    assert "common/n.h" in bundled.stdout + bundled.stderr
    assert b"SIBLING" not in subprocess.check_output(["tar", "xOf", lab.folder / "b.tar.gz"])
    write(lab, {"common/n.h": "#define N 1\n"})
    assert cases(lab.run("p/lib", "--base", "main", "--target", "x86_64"), side="patched") == {
        "./t": "regressed"
    }


def test_an_ignored_file_is_named_only_if_it_is_what_is_missing(lab):
    files = {"Makefile": MAKEFILE, "t.c": '#include "config.h"\n' + PASSES, ".gitignore": "config.h\nt\n"}
    write(lab, files | {"config.h": "", "t": ""})
    commit_all(lab.folder / "p")
    done = run_folder(lab, {})
    assert (done.status, "git ignores config.h" in done.build()["reason"]) == (3, True), done
    assert run_folder(lab, {"t.c": "syntax error\n"}).status == 1


def test_a_package_is_tested_as_it_is_installed(lab):
    files = {
        "setup.py": "from setuptools import setup\nsetup(name='pk', packages=['pk'])\n",
        "pk/__init__.py": "two = 2\n",
        "pk/tests/test_a.py": "def test_two():\n    import pk\n    assert pk.two == 2\n",
    }
    done = run_change(
        lab, files, {"pk/core/__init__.py": "two = 2\n", "pk/__init__.py": "from .core import two\n"}
    )
    assert cases(done, side="patched") == {"pk/tests/test_a.py::test_two": "regressed"}, done


def test_the_usual_temporary_folders_are_writable(lab):
    touch = "\tsh -c 'touch /tmp/a /var/tmp/a /dev/shm/a ~/a'\n"
    assert run_folder(lab, {"Makefile": f"all:\n{touch}check:\n{touch}"}).status == 0


def test_a_file_that_the_makefile_includes_is_made_again(lab):
    makefile = MAKEFILE + "-include config.mk\nconfig.mk:\n\ttouch $@\n\tcp n.in n.h\n"
    write(
        lab,
        {
            "Makefile": makefile,
            "n.in": "#define N 0\n",
            "t.c": '#include "n.h"\nint main(void) { return N; }\n',
        },
    )
    commit_all(lab.folder / "p")
    subprocess.run(["make", "-s"], cwd=lab.folder / "p", check=True)
    done = run_folder(lab, {"n.in": "#define N 1\n"}, "--base", "main")
    assert cases(done, side="patched") == {"./t": "regressed"}, done


ONE_PACKAGE = {
    "pyproject.toml": '[project]\nname = "p"\nversion = "1"\n[tool.setuptools]\npackages = ["p"]\n',
    "p/__init__.py": "",
    "tests/test_p.py": "def test():\n    import p\n",
}


@pytest.mark.parametrize(
    "change",
    [
        {"p/__init__.py": "import helper\n", "helper/__init__.py": ""},
        {"pyproject.toml": ONE_PACKAGE["pyproject.toml"] + "oops\n"},
    ],
    ids=["a package that is not installed", "a syntax error"],
)
def test_a_change_that_breaks_the_packaging_has_regressed(lab, change):
    done = run_change(lab, ONE_PACKAGE, change)
    assert (done.status, done.check(side="patched")["verdict"]) == (1, "regressed"), done


def test_a_makefile_that_configure_writes_need_not_work_in_parallel(lab):
    makefile = "all: first second\nfirst:\n\tsleep 1; $(CC) t.c -o t\nsecond:\n\tcp t u\ncheck:\n\t./u\n"
    files = {"configure": "#!/bin/sh\ncp Makefile.in Makefile\n", "Makefile.in": makefile, "t.c": PASSES}
    assert run_folder(lab, files, "--jobs", "2").status == 0


@pytest.mark.parametrize(("packagers", "key"), [({}, "format: make"), ({"debian/gbp.conf": ""}, "recipe")])
def test_upstreams_checkout_is_not_taken_for_its_stale_packaging(lab, packagers, key):
    packaging = dict.fromkeys(("debian/control", "debian/rules", "debian/changelog"), "")
    write(lab, {"Makefile": MAKEFILE, "t.c": PASSES} | packaging | packagers)
    commit_all(lab.folder / "p")
    assert key in lab("init", "--print", "p").stdout


@pytest.mark.parametrize(("start", "status"), [("", 0), ("project(p C)\n", 1)])
def test_a_cmake_file_gives_way_to_a_makefile_only_if_it_is_no_project(lab, start, status):
    files = {"CMakeLists.txt": f"{start}add_to_the_outer_project()\n", "Makefile": MAKEFILE, "t.c": PASSES}
    assert (done := run_folder(lab, files)).status == status, done


def test_a_header_that_the_users_build_made_is_no_part_of_the_change(lab):
    makefile = f"{MAKEFILE}t: t.c made.h\n\tcc t.c -o t\nmade.h:\n\techo 'int made = 0;' > $@\n"
    write(lab, {"Makefile": makefile, "t.c": f'#include "made.h"\n{PASSES}'})
    commit_all(lab.folder / "p")
    done = run_folder(
        lab,
        {"made.h": "int made = 0;\n", "t.c": f'#include "made.h"\n{PASSES.replace("0", "made")}'},
        "--base",
        "main",
    )
    assert {line["file"] for line in done.results["coverage"]} == {"t.c"}, done
    assert [one["file"] for one in done.results["diffs"]] == ["t.c"]
    assert "from your own build, and were left out: made.h." in done.stdout


@pytest.mark.parametrize("reads", ["git show v1:t.c", "echo bad author: `git log -1 --format=%ae`; false"])
def test_a_test_of_gits_history_is_not_judged(lab, reads):
    write(lab, {"Makefile": "all:\ncheck:\n\t./t.sh\n", "t.sh": f"#!/bin/sh\n{reads}\n", "t.c": PASSES})
    commit_all(folder := lab.folder / "p")
    git(folder, "tag", "v1")
    git(folder, "commit", "--allow-empty", "-m", "later")
    done = run_folder(lab, {})
    assert done.status == 3 and "git's history" in done.stdout, done


def test_an_old_failure_that_prints_its_version_is_the_same_failure(lab):
    write(lab, {"Makefile": "all:\ncheck:\n\t./t.sh\n", "t.sh": "#!/bin/sh\ngit describe; false\n"})
    commit_all(folder := lab.folder / "p")
    git(folder, "tag", "v1")
    git(folder, "commit", "--allow-empty", "-m", "later")
    done = run_folder(lab, {"README": "new"}, "--base", "main", "--fail-on", "regression")
    assert done.status == 0, done


def test_a_banner_from_git_excuses_no_regression(lab):
    script = "#!/bin/sh\ngit log -1 --format=%s\n./t\n"
    project = {"Makefile": "all: t\ncheck: t\n\t./t.sh\n", "t.sh": script, "t.c": PASSES}
    assert run_change(lab, project, {"t.c": PASSES.replace("0", "1")}).status == 1
