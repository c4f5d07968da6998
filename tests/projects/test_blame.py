"""An experiment outranks a log."""

import pytest

from tests.projects.changes import CMAKE, FAILS, MAKEFILE, PASSES, cases, run_change, run_folder
from tests.support import commit_all, diff

SUBMODULE = {
    ".gitmodules": '[submodule "b"]\n\tpath = third_party/b\n',
    "Makefile": f"CFLAGS = -I third_party/b/include\n{MAKEFILE}",
}
WITH_YAML = "#include <yaml.h>\nint main(void) { return %d; }\n"


def installed(done):
    return [one["package"] for one in done.results["installed"]]


def test_a_missing_semicolon_is_no_missing_submodule(lab):
    done = run_folder(lab, SUBMODULE | {"t.c": PASSES.replace(";", "")})
    assert (done.status, done.build()["outcome"]) == (1, "failed"), done
    done = run_folder(lab, {"t.c": "#include <b_of_the_submodule.h>\n"})
    assert (done.status, "git submodule update" in done.build()["reason"]) == (3, True), done


def test_a_submodule_or_a_large_file_that_the_change_adds_is_declared(lab):
    before = {"t.c": PASSES, "Makefile": MAKEFILE}
    done = run_change(lab, before, SUBMODULE | {"t.c": "#include <b_of_the_submodule.h>\n"})
    assert (done.status, "git submodule update" in done.stdout) == (3, True), done
    pointer = {".gitattributes": "*.gz filter=lfs\n", "in.gz": "version https://git-lfs.github.com/spec/v1\n"}
    done = run_change(lab, before, pointer | {"Makefile": MAKEFILE + "all:\n\tgzip -t in.gz\n"})
    assert (done.status, "in.gz is in Git LFS" in done.stdout) == (3, True), done


def test_a_library_that_only_the_change_needs_is_a_hint_and_the_replay_agrees(lab):
    done = run_change(lab, {"t.c": PASSES, "Makefile": MAKEFILE}, {"Makefile": f"LDLIBS = -lmd\n{MAKEFILE}"})
    assert (done.status, done.build(side="patched")["verdict"], installed(done)) == (1, "regressed", []), done
    assert "hint:   the image lacks the library `md`; add `--package libmd-dev`" in done.stdout
    again = lab("repro", done.folder, "--side", "patched")
    assert (again.status, "Reproduced" in again.stdout) == (1, True), again


def test_a_harmless_complaint_excuses_nothing(lab):
    script = "yaml-is-no-program; bc --version || echo going on without it\n./t\n"
    project = {"t.c": PASSES, "run.sh": script, "Makefile": "all: t\ncheck: t\n\tsh run.sh\n"}
    done = run_change(lab, project, {"t.c": FAILS})
    assert (done.status, cases(done), installed(done)) == (1, {"sh run.sh": "regressed"}, []), done
    # With no base to ask, the experiment is to install it.
    alone = lab.run("p", "--target", "x86_64")
    assert (alone.status, installed(alone)) == (1, ["bc"]), alone


def test_what_the_project_lacks_is_installed_listed_and_replayed(lab):
    done = run_change(lab, {"t.c": WITH_YAML % 0, "Makefile": MAKEFILE}, {"t.c": WITH_YAML % 1})
    assert (done.status, cases(done)) == (1, {"./t": "regressed"}), done
    assert done.results["installed"] == [
        {"package": "libyaml-dev", "arch": "x86_64", "needed_by": "build", "side": "base"}
    ]
    assert "The lab installed libyaml-dev (for build)." in done.stdout
    again = lab("repro", done.folder)
    assert "Reproduced" in again.stdout and "trying again" not in again.stderr, again


def test_a_need_is_installed_before_the_other_checks_run(lab):
    scenario = "checks:\n- {name: first, run: bc --version}\n- {name: second, run: 'false'}"
    done = lab.run(scenario, "--target", "x86_64", "--jobs", "1")
    assert (done.status, installed(done), len(done.results["checks"])) == (1, ["bc"], 2), done
    before, _, after = done.stderr.partition("trying again with bc")
    assert ("second" in before, "second" in after) == (False, True), done


def test_the_other_checks_still_run_if_the_need_cannot_be_installed(lab):
    scenario = """
packages: [systemctl]  # It conflicts with systemd.
checks: [{name: first, run: hostnamectl}, {name: second, run: 'true'}]"""
    done = lab.run(scenario, "--target", "x86_64", "--jobs", "1")
    outcomes = {check["name"]: check["outcome"] for check in done.results["checks"]}
    assert (done.status, outcomes) == (3, {"first": "error", "second": "passed"}), done
    assert "The lab could not install systemd" in done.stdout


def test_a_dependency_that_the_change_declares_is_installed(lab):
    lab.write("p/CMakeLists.txt", CMAKE)
    lab.write("p/t.c", PASSES)
    declared = CMAKE + "find_package(PkgConfig)\npkg_check_modules(YAML REQUIRED yaml-0.1)\n"
    lab.write("yaml.patch", diff("CMakeLists.txt", CMAKE, declared) + diff("t.c", PASSES, WITH_YAML % 0))
    scenario = "sources: {p: {path: p}}\nbuild: cmake $SRC/p && make\nchecks: {name: t, run: ./t}"
    done = lab.run(scenario, "--patch", "yaml.patch", "--target", "x86_64")
    assert (done.status, installed(done)) == (0, ["libyaml-dev:target"]), done


def test_an_import_that_is_no_longer_optional_has_regressed(lab):
    optional = "try:\n    import numpy\nexcept ImportError:\n    pass\n"
    project = {
        "setup.py": "from setuptools import setup\nsetup(name='pk', py_modules=['pk'])\n",
        "pk.py": optional,
        "test_a.py": "import pk\ndef test_it():\n    assert pk\n",
    }
    done = run_change(lab, project, {"pk.py": "import numpy\n"})
    assert (done.status, done.check(side="patched")["verdict"]) == (1, "regressed"), done


def test_a_change_that_turns_the_tests_off_has_lost_them(lab):
    after = {"CMakeLists.txt": CMAKE.replace("enable_testing()\n", "")}
    done = run_change(lab, {"t.c": PASSES, "CMakeLists.txt": CMAKE}, after, "--fail-on", "regression")
    assert (done.status, done.check(side="patched")["verdict"], cases(done)) == (
        1,
        "missing",
        {"t": "missing"},
    )


def test_a_download_is_no_fault_of_the_project_unless_nothing_tried_one(lab):
    done = run_folder(lab, {"Makefile": "all:\n\tgit clone https://name.invalid/x.git\n"})
    assert (done.status, "has no network" in done.build()["reason"]) == (3, True), done
    assert run_folder(lab, {"Makefile": "all:\n\techo Could not resolve host; false\n"}).status == 1


def test_words_like_qemus_excuse_nothing_on_a_real_cpu(lab):
    done = lab.run("targets: x86_64\nchecks: {name: a, run: 'echo qemu: fatal: no luck; false'}")
    assert done.status == 1, done


ASKS = """\
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
int main(int count, char **words) {
    struct rlimit limit = {64 << 20, 64 << 20};
    if (words[1][0] == 'p') return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0;
    if (words[1][0] != 'w') setrlimit(RLIMIT_AS, &limit);
    void *volatile block = malloc(256 << 20);
    return words[1][0] == 'l' ? block != NULL : words[1][0] == 'g' ? GUARDED : (char)-1 > 0;
}
"""
TESTS = ("ptrace", "limit", "guarded", "wrong")
RUNNERS = {
    "make": {"Makefile": f"all: t\ncheck: {' '.join(TESTS)}\n{' '.join(TESTS)}:\n\t./t $@\n"},
    "ctest": {
        "CMakeLists.txt": CMAKE.rpartition("add_test")[0] + "".join(f"add_test({n} t {n})\n" for n in TESTS)
    },
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_only_the_case_that_asked_for_what_qemu_lacks_is_excused(lab, runner):
    done = run_folder(lab, RUNNERS[runner] | {"t.c": ASKS.replace("GUARDED", "0")}, target="x86_64,aarch64")
    assert set(cases(done, "outcome", target="x86_64").values()) == {"passed"}, done
    assert list(cases(done, "outcome", target="aarch64").values()) == ["error", "error", "passed", "failed"]
    assert "asked for ptrace" in done.stdout and "asked for RLIMIT_AS" in done.stdout and done.status == 1


def test_a_case_that_asks_on_both_sides_can_still_regress(lab):
    before = {"Makefile": "all: t\ncheck:\n\t./t guarded\n", "t.c": ASKS.replace("GUARDED", "0")}
    done = run_change(lab, before, {"t.c": ASKS.replace("GUARDED", "1")}, target="aarch64")
    assert (done.status, cases(done)) == (1, {"./t guarded": "regressed"}), done


def test_a_build_that_asks_for_what_qemu_lacks_is_excused(lab):
    lab.write("p/t.c", ASKS.replace("GUARDED", "0"))
    commit_all(lab.folder / "p")
    scenario = (
        "sources: {p: {path: p}}\nbuild_mode: hybrid\ntargets: aarch64\nbuild: cc $SRC/p/t.c; echo %s\n"
    )
    done = lab.run(scenario % "testing ptrace; ./a.out ptrace")
    assert (done.status, "asked for ptrace" in done.build()["reason"]) == (3, True), done
    assert lab.run(scenario % "not testing ptrace; ./a.out wrong").status == 1


def test_a_timeout_command_excuses_a_test_only_under_emulation(lab):
    waits = "#include <unistd.h>\nint main(void) { pause(); }\n"
    files = {"Makefile": "all: t\ncheck:\n\ttimeout 1 ./t\n", "t.c": waits}
    done = run_folder(lab, files, target="x86_64,aarch64")
    assert [check["outcome"] for check in done.checks()] == ["failed", "error"], done


READS = '#include <stdio.h>\nint main(void) { return !fopen("%s", "r")%s; }\n'


@pytest.mark.parametrize("target", ["x86_64", "aarch64/neoverse-n1"])
def test_only_the_case_that_looks_in_an_empty_submodule_is_excused(lab, target):
    more = "add_executable(u u.c)\nadd_test(NAME u COMMAND u WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/x)\n"
    files = {
        "CMakeLists.txt": CMAKE + more,
        "t.c": FAILS,
        "u.c": READS % ("../third_party/b/in.txt", ""),
        "x/x": "",
    }
    done = run_folder(lab, {".gitmodules": SUBMODULE[".gitmodules"]} | files, target=target)
    assert cases(done, "outcome") == {"t": "failed", "u": "error"}, done
    assert "for want of third_party/b/in.txt" in cases(done, "reason")["u"]


def test_a_build_that_names_a_submodules_file_by_another_path_is_excused(lab):
    files = {"CMakeLists.txt": CMAKE + "add_subdirectory(third_party)\n", "t.c": PASSES}
    files |= {"third_party/CMakeLists.txt": "add_library(b b/b.c)\n", ".gitmodules": SUBMODULE[".gitmodules"]}
    done = run_folder(lab, files)
    assert (done.status, "want of third_party/b/b.c," in done.build()["reason"]) == (3, True), done


def test_an_empty_submodule_that_base_does_without_hides_no_regression(lab):
    before = SUBMODULE | {"t.c": READS % ("third_party/b/in.txt", " && 0")}
    done = run_change(lab, before, {"t.c": READS % ("third_party/b/in.txt", " || 1")})
    assert cases(done, side="patched") == {"./t": "regressed"}, done


def test_the_headers_for_a_32_bit_build_are_installed(lab):
    files = {"Makefile": f"all: old.o\nold.o: CFLAGS = -m32\n{MAKEFILE}", "old.c": "#include <string.h>\n"}
    done = run_folder(lab, files | {"t.c": PASSES})
    assert (done.status, installed(done)) == (0, ["g++-multilib"]), done


@pytest.mark.parametrize(("header", "outcome"), [("immintrin.h", "failed"), ("sse2neon.h", "error")])
def test_a_header_that_only_aarch64_lacks_may_be_the_submodules(lab, header, outcome):
    source = f"#ifdef __aarch64__\n#include <{header}>\n#endif\n{PASSES}"
    done = run_folder(lab, SUBMODULE | {"t.c": source}, target="x86_64,aarch64")
    assert done.build(arch="aarch64")["outcome"] == outcome, done


def test_an_empty_submodule_that_another_architecture_does_without_excuses_no_build(lab):
    lists = "if(EXISTS ${PROJECT_SOURCE_DIR}/third_party/b/b.c)\nendif()\n"
    lists += "if(CMAKE_SYSTEM_PROCESSOR MATCHES aarch64)\nmessage(FATAL_ERROR unsupported)\nendif()\n"
    files = {".gitmodules": SUBMODULE[".gitmodules"], "CMakeLists.txt": CMAKE + lists, "t.c": PASSES}
    done = run_folder(lab, files, target="x86_64,aarch64")
    assert (done.status, done.build(arch="aarch64")["outcome"]) == (1, "failed"), done


LISTS_SUBMODULE = {
    "make": {
        "Makefile": f"{MAKEFILE}t: $(wildcard third_party/b/*.c)\n",
        "t.c": "int b(void);\nint main(void) { b(); }",
    },
    "cmake": {
        "CMakeLists.txt": CMAKE + "file(GLOB all third_party/b/*.c)\nadd_library(b ${all})\n",
        "t.c": PASSES,
    },
    "test": {
        "Makefile": "all:\ncheck:\n\t./t.sh\n",
        "t.sh": "#!/bin/sh\nset -- third_party/b/*; test $# = 2\n",
    },
}


@pytest.mark.parametrize("system", LISTS_SUBMODULE)
def test_to_list_an_empty_submodule_is_to_look_in_it(lab, system):
    (lab.folder / "p/third_party/b").mkdir(parents=True)
    done = run_folder(lab, {".gitmodules": SUBMODULE[".gitmodules"]} | LISTS_SUBMODULE[system])
    assert (done.status, "git submodule update" in done.stdout) == (3, True), done


def test_a_file_that_a_test_says_it_skips_excuses_nothing(lab):
    script = "#!/bin/sh\ntest -e third_party/b/in.txt || echo SKIP: more vectors\nexit 1\n"
    done = run_folder(lab, SUBMODULE | {"Makefile": "all:\ncheck:\n\t./t.sh\n", "t.sh": script})
    assert done.status == 1, done


@pytest.mark.parametrize(
    ("command", "sum", "status"),
    [("bc 2> /dev/null", "4", 0), ("bc 2> /dev/null", "5", 1), ("(exec 2> /dev/null; bc)", "4", 0)],
)
def test_a_command_that_a_test_looks_for_in_silence_is_installed(lab, command, sum, status):
    script = f'#!/bin/sh\ntest "$(echo 2 + 2 | {command})" = {sum}\n'
    done = run_folder(lab, {"Makefile": "all:\ncheck:\n\t./t.sh\n", "t.sh": script})
    assert (done.status, installed(done)) == (status, ["bc"]), done


def test_an_object_whose_source_the_change_deletes_is_not_to_be_committed(lab):
    lab.write("p/.gitignore", "*.o\n")
    lab.write("p/add.c", "int main(void) { return 0; }\n")
    lab.write("p/Makefile", b"t: add.o\n\tcc -o t add.o\ncheck: t\n\t./t\n")
    commit_all(lab.folder / "p")
    (lab.folder / "p/add.c").rename(lab.folder / "p/add.o")
    done = lab.run("p", "--base", "HEAD", "--target", "x86_64")
    assert done.status == 1 and "git add" not in done.stdout, done
