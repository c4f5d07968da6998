"""`lab run .` runs all of a project's tests, each as a case."""

import json

import pytest

from tests.execute.script_suites import CONFIGURE
from tests.projects.changes import CMAKE, FAILS, MAKEFILE, PASSES, cases, run_change, run_folder, write

START = "cmake_minimum_required(VERSION 3.16)\nproject(vec C)\n"
TEST = "enable_testing()\nadd_executable(t t.c)\nadd_test(NAME t COMMAND t)\n"
MESON = "project('vec', 'c')\nif get_option('dev')\n  test('t', executable('t', 't.c'))\nendif\n"


def guarded(option, default="OFF", condition=None):
    broken = 'option(VEC_CUDA_TESTS "" OFF)\nif(VEC_CUDA_TESTS)\n  message(FATAL_ERROR no)\nendif()\n'
    return f'{START}{broken}option({option} "" {default})\nif({condition or option})\n{TEST}endif()\n'


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"CMakeLists.txt": guarded("${PROJECT_NAME}_BUILD_TESTS")}, "t"),
        ({"CMakeLists.txt": guarded("DEVELOPER")}, "t"),
        ({"CMakeLists.txt": guarded("NO_TESTS", "ON", "NOT NO_TESTS")}, "t"),
        (
            {
                "CMakeLists.txt": START + "add_subdirectory(d)\n",
                "d/CMakeLists.txt": TEST.replace("t.c", "../t.c"),
            },
            "t",
        ),
        (
            {
                "CMakeLists.txt": CMAKE.replace("t COMMAND", "t CONFIGURATIONS Debug COMMAND")
                + "set(CMAKE_BUILD_TYPE Debug)\n"
            },
            "t",
        ),
        (
            {
                "CMakeLists.txt": CMAKE
                + "set_target_properties(t PROPERTIES OUTPUT_NAME u EXCLUDE_FROM_ALL ON)\n"
            },
            "t",
        ),
        ({"CMakeLists.txt": CMAKE + "add_custom_target(v ALL COMMAND echo $(MAKE))\n"}, "t"),
        (
            {
                "CMakeLists.txt": START
                + "add_executable(t EXCLUDE_FROM_ALL t.c)\nadd_custom_target(check COMMAND t)\n"
            },
            "./t",
        ),
        ({"meson.build": MESON, "meson.options": "option('dev', type: 'boolean', value: false)\n"}, "vec.t"),
        ({"CMakeLists.txt": START, "Makefile": "all:\ncheck: t\n\t./t\n"}, "./t"),
        (
            {
                "Makefile": "all:\ninclude rules.mk\n",
                "rules.mk": "N = check\n$(N): t\n\t./t\n",
                "check/a": "",
            },
            "./t",
        ),
        ({"Makefile": "all:\n", "tests/Makefile": "VPATH = ..\ncheck: t\n\t./t\n"}, "./t"),
        ({"Makefile": "all:\ncheck:\n\tcppcheck .\ntest: t.c\n\t$(CC) -o $@ $<\n"}, "./test"),
        ({"CMakeLists.txt": START, "test/CMakeLists.txt": START + TEST.replace("t.c", "../t.c")}, "t"),
        ({"Makefile": "vec_test: t.c\n\t$(CC) $< -o $@\n"}, "./vec_test"),
        ({"Makefile": "t.test: t.c\n\t$(CC) $< -o $@\n", "helper.test": "#!/bin/false\n"}, "./t.test"),
    ],
)
def test_the_build_system_says_where_the_tests_are(lab, files, name):
    done = run_folder(lab, files | {"t.c": FAILS})
    assert (done.status, cases(done, "outcome")) == (1, {name: "failed"}), done


def test_tests_that_only_another_architecture_has(lab):
    lists = f"{START}add_library(l t.c)\nif(CMAKE_SYSTEM_PROCESSOR MATCHES aarch64)\n{TEST}endif()\n"
    done = run_folder(lab, {"CMakeLists.txt": lists, "t.c": FAILS}, target="x86_64,aarch64")
    assert {check["target"]: check["outcome"] for check in done.checks()} == {
        "x86_64": "skipped",
        "aarch64": "failed",
    }


def test_a_change_that_breaks_the_build_files_is_built_like_base(lab):
    lists = guarded("BUILD_TESTS")
    done = run_change(lab, {"CMakeLists.txt": lists, "t.c": PASSES}, {"CMakeLists.txt": lists + "if(\n"})
    assert (done.build(side="patched")["verdict"], done.check(side="patched")["outcome"]) == (
        "regressed",
        "blocked",
    )


@pytest.mark.parametrize(
    ("build", "name"),
    [({"CMakeLists.txt": CMAKE}, "t"), ({"Makefile": "all:\ncheck:\n\tcc t.c -o t\n\t./t\n"}, "./t")],
    ids=["cmake", "make"],
)
def test_both_halves_and_every_python_test_but_for_bundled_ones(lab, build, name):
    test = "import pk\ndef test_two():\n    assert pk.two == 2\n"
    files = {
        **build,
        "t.c": PASSES,
        "setup.py": "from setuptools import setup\nsetup(name='pk', py_modules=['pk'])\n",
        "pk.py": "two = 2\n",
        "tests/test_a.py": test,
        "integration/test_b.py": test,
        "tests.py": "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        pass\n",
        "third_party/x/test_x.py": "assert False\n",
    }
    done = run_change(lab, files, {"pk.py": "two = 3\n"})
    assert cases(done, name="tests", side="patched") == {name: "unchanged"}, done
    assert cases(done, name="python-tests", side="patched") == {
        "integration/test_b.py::test_two": "regressed",
        "tests/test_a.py::test_two": "regressed",
        "tests.py::T::test_it": "unchanged",
    }
    assert "bundled code were left out: third_party" in done.stdout


def test_a_crash_in_a_loop_fails_and_a_new_test_there_is_new(lab):
    makefile = "T = a b\nall: $(T)\ncheck:\n\tfor t in $(T); do ./$$t; done\n"
    crashes = "int main(void) { return *(volatile int *)0; }\n"
    before = {"Makefile": makefile, "a.c": PASSES, "b.c": PASSES}
    done = run_change(
        lab,
        before,
        {"Makefile": makefile.replace("a b", "a new b"), "new.c": PASSES, "a.c": crashes},
        target="aarch64",
    )
    assert cases(done, side="patched") == {"./a": "regressed", "./new": "new", "./b": "unchanged"}, done
    assert cases(done, "signal", side="patched")["./a"] == "SIGSEGV"


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("Makefile", "all: t\ncheck:\n\t./t\n\tsh -c 'sleep 999'\n", "sh -c 'sleep 999'"),
        ("CMakeLists.txt", CMAKE + "add_test(NAME slow COMMAND sleep 999)\n", "slow"),
        (
            "meson.build",
            "project('p', 'c')\ntest('t', executable('t', 't.c'))\n"
            "test('slow', find_program('sleep'), args: '999', timeout: 0)\n",
            "p.slow",
        ),
    ],
    ids=["make", "cmake", "meson"],
)
def test_a_skipped_case_does_not_run_and_is_listed(lab, file, text, name):
    done = run_folder(lab, {file: text, "t.c": PASSES}, "--skip-case", "*sl[eo]*")
    assert (done.status, len(cases(done))) == (0, 1), done
    assert f"--skip-case left out {name}." in done.stdout


FRAMEWORKS = {
    "gtest": (
        "#include <gtest/gtest.h>\n",
        "TEST(S, {0}) {{ EXPECT_EQ(1, {1}); }}\n",
        "gtest_main gtest",
        "S.",
    ),
    "doctest": (
        "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\n",
        'TEST_CASE("{0}") {{ CHECK(1 == {1}); }}\n',
        "",
        "",
    ),
    "catch2": (
        "#include <catch2/catch_test_macros.hpp>\n",
        'TEST_CASE("{0}") {{ CHECK(1 == {1}); }}\n',
        "Catch2Main Catch2",
        "",
    ),
}


@pytest.mark.parametrize(
    ("framework", "system"),
    [
        ("gtest", "cmake"),
        ("doctest", "cmake"),
        ("catch2", "meson"),
        ("catch2", "make"),
        ("gtest", "make"),
        ("doctest", "automake"),
    ],
)
def test_a_frameworks_program_is_split_into_its_cases(lab, framework, system):
    start, case, libraries, suite = FRAMEWORKS[framework]
    flags = [f"-l{name}" for name in libraries.split()]
    file, text, test = {
        "cmake": (
            "CMakeLists.txt",
            CMAKE.replace("p C", "p CXX").replace("t.c", "t.cc") + f"target_link_libraries(t {libraries})\n",
            "t",
        ),
        "meson": (
            "meson.build",
            f"project('p', 'cpp')\ntest('t', executable('t', 't.cc', link_args: {flags}))\n",
            "p.t",
        ),
        "make": ("Makefile", f"LDLIBS = {' '.join(flags)}\nall: t\ncheck:\n\t./t\n", "./t"),
        "automake": ("Makefile.am", "TESTS = t\ncheck_PROGRAMS = t\nt_SOURCES = t.cc\n", "t"),
    }[system]
    if system == "automake":
        write(lab, {"configure.ac": CONFIGURE.replace("AC_OUTPUT", "AC_PROG_CXX\nAC_OUTPUT")})
    before = start + case.format("old", 2) + case.format("broken", 1) + case.format("lost", 1)
    after = start + case.format("old", 2) + case.format("broken", 3) + case.format("added", 1)
    packages = (
        word for name in ("libgtest-dev", "doctest-dev", "libcatch2-dev") for word in ("--package", name)
    )
    done = run_change(lab, {file: text, "t.cc": before}, {"t.cc": after}, *packages)
    verdicts = {"old": "still-failing", "broken": "regressed", "added": "new", "lost": "missing"}
    assert (
        cases(done, side="patched").items() >= {f"{test}.{suite}{n}": v for n, v in verdicts.items()}.items()
    ), done
    alone = lab("repro", done.folder, "--side", "patched", "--case", f"{test}.{suite}added", "--out", "alone")
    assert cases(alone, "outcome") == {f"{test}.{suite}added": "passed"}, alone


@pytest.mark.parametrize("then", ["\n\t", " \\\n\t&& "])
def test_a_test_that_the_build_runs_is_run_on_each_target(lab, then):
    on_sve = "#include <sys/auxv.h>\nint main(void) { return getauxval(AT_HWCAP) & 1 << 22 ? 1 : 0; }\n"
    files = {"Makefile": f"smoke: t.c\n\t$(CC) -o $@ $<{then}./$@\n", "t.c": on_sve}
    done = run_folder(lab, files, target="aarch64/neoverse-n1,aarch64/sve256")
    assert [check["outcome"] for check in done.checks()] == ["passed", "failed"], done
    # In a build, a hang would have no limit from base's time.
    assert "./smoke" not in done.log(done.builds()[0])


def test_both_test_targets_run_and_a_new_argument_loses_no_case(lab):
    makefile = "all: t u\ncheck:\n\t./t --version 1.0\ntest:\n\t./u\n"
    before = {"Makefile": makefile, "t.c": PASSES, "u.c": PASSES}
    done = run_change(lab, before, {"Makefile": makefile.replace("1.0", "1.1"), "u.c": FAILS})
    assert cases(done, side="patched") == {"./t --version 1.1": "unchanged", "./u": "regressed"}, done


def test_the_test_preset_holds_and_options_that_stay_off_are_named(lab):
    lists = guarded("BUILD_TESTS") + 'option(VEC_LONG_TESTS "" OFF)\nadd_test(NAME gpu COMMAND false)\n'
    test = {
        "configurePreset": "default",
        "environment": {"DATA": "1"},
        "filter": {"exclude": {"name": "gpu"}},
    }
    presets = {
        "version": 3,
        "configurePresets": [{"name": "default", "binaryDir": "b"}],
        "testPresets": [{"name": "default", **test}],
    }
    reads = '#include <stdlib.h>\nint main(void) { return !getenv("DATA"); }\n'
    done = run_folder(lab, {"CMakeLists.txt": lists, "CMakePresets.json": json.dumps(presets), "t.c": reads})
    assert (done.status, cases(done, "outcome")) == (0, {"t": "passed"}), done
    assert "may bring more tests: -DVEC_LONG_TESTS=ON." in done.stdout


LEFT_OUT = {
    "meson": {
        "meson.build": "project('p', 'c')\nt = executable('t', 't.c')\ntest('t', t)\n"
        "test('long', t, suite: 'slow')\nadd_test_setup('s', exclude_suites: 'slow', is_default: true)\n"
    },
    "cmake": {
        "CMakeLists.txt": CMAKE + "add_test(NAME long COMMAND t)\n",
        "CMakePresets.json": """{"version": 3, "configurePresets": [{"name": "a", "binaryDir": "b"}],
            "testPresets": [{"name": "a", "configurePreset": "a", "filter": {"exclude": {"name": "lo"}}}]}""",
    },
}


@pytest.mark.parametrize("system", LEFT_OUT)
def test_the_tests_that_a_projects_own_settings_leave_out_are_named(lab, system):
    done = run_folder(lab, LEFT_OUT[system] | {"t.c": PASSES})
    assert len(cases(done)) == 1 and "own settings leave these tests out: long." in done.stdout, done


@pytest.mark.parametrize("file", ["CMakeLists.txt", "Makefile"])
def test_a_library_of_headers_is_built_in_its_folder_of_tests(lab, file):
    text = MAKEFILE if file == "Makefile" else CMAKE
    before = {f"tests/{file}": text, "tests/t.c": '#include "../p.h"\n', "p.h": PASSES}
    done = run_change(lab, before, {"p.h": FAILS})
    assert list(cases(done, side="patched").values()) == ["regressed"], done


def test_the_test_programs_that_ctest_does_not_know_run_unless_they_need_input(lab):
    lists = START + (
        "add_executable(sum.test EXCLUDE_FROM_ALL t.c)\nadd_executable(DotTest f.c)\n"
        "add_executable(test_file reads.c)\nadd_executable(latest f.c)\n"
        "if(CMAKE_SYSTEM_PROCESSOR MATCHES x86)\n  add_executable(test_sse t.c)\nendif()\n"
    )
    reads = "int main(int argc, char **argv) { return *argv[1]; }\n"
    files = {"CMakeLists.txt": lists, "t.c": PASSES, "f.c": FAILS, "reads.c": reads}
    done = run_folder(lab, files, target="x86_64,aarch64")
    everywhere = {"sum.test": "passed", "DotTest": "failed"}
    assert cases(done, "outcome", target="aarch64") == everywhere, done
    assert cases(done, "outcome", target="x86_64") == everywhere | {"test_sse": "passed"}
    assert "`--test-command` can run latest and test_file" in done.stdout


UNDECLARED = {
    "meson": {"meson.build": "project('p', 'c')\nexecutable('p_test', 't.c')\n"},
    "automake": {
        "configure.ac": CONFIGURE.replace("AC_OUTPUT", "AC_PROG_CC\nAC_OUTPUT"),
        "Makefile.am": "noinst_PROGRAMS = p_test\np_test_SOURCES = t.c\n",
    },
}


@pytest.mark.parametrize("system", UNDECLARED)
def test_a_test_program_that_is_not_declared_as_a_test_is_named(lab, system):
    done = run_folder(lab, UNDECLARED[system] | {"t.c": PASSES})
    assert "BUILT" in done.stdout and "`--test-command` can run p_test." in done.stdout, done


def test_a_declared_test_outranks_a_program_that_is_only_named_like_one(lab):
    lists = START + "add_executable(vec_test f.c)\n"
    done = run_folder(lab, {"CMakeLists.txt": lists, "Makefile": MAKEFILE, "t.c": PASSES, "f.c": FAILS})
    assert cases(done, "outcome") == {"./t": "passed"}, done


def test_an_option_for_the_tests_need_not_be_declared(lab):
    lists = CMAKE.replace("enable_testing()", "if(ENABLE_TESTS)\nenable_testing()") + "endif()\n"
    assert list(cases(run_folder(lab, {"CMakeLists.txt": lists, "t.c": PASSES}))) == ["t"]


PACKAGE = {"setup.py": "from setuptools import setup\nsetup(name='pk', py_modules=['pk'])\n"}
LOADS_TESTS = """\
import unittest

def test_plain():
    pass

class Sizes(unittest.TestCase):
    size = 1

    def test_size(self):
        if self.size == 4:
            self.skipTest("too large")
        with self.subTest():
            self.assertLess(self.size, 3)

class Once(unittest.TestCase):
    def test_it(self):
        pass

def load_tests(loader, tests, pattern):
    for size in (3, 4):
        tests.addTest(test := Sizes("test_size"))
        test.size = size
    wrapper = type("Functions", (unittest.TestCase,), {"test_plain": lambda self: test_plain()})
    tests.addTest(wrapper("test_plain"))
    return tests
"""


def test_the_tests_that_load_tests_adds_are_cases(lab):
    docs = "import doctest\ndef load_tests(loader, tests, pattern):\n    return doctest.DocTestSuite('pk')\n"
    module = 'def two():\n    """\n    >>> two()\n    2\n    """\n    return 3\n'
    done = run_folder(lab, PACKAGE | {"pk.py": module, "tests.py": docs, "test_a.py": LOADS_TESTS})
    assert cases(done, "outcome") == {
        "tests.py::load_tests::pk.two": "failed",
        "test_a.py::test_plain": "passed",
        "test_a.py::Once::test_it": "passed",
        "test_a.py::Sizes::test_size": "passed",
        "test_a.py::load_tests::test_a.Sizes.test_size": "passed",
        "test_a.py::load_tests::test_a.Sizes.test_size #2": "failed",
        "test_a.py::load_tests::test_a.Sizes.test_size #3": "skipped",
    }, done


def test_a_link_to_a_folder_above_does_not_repeat_the_python_tests(lab):
    write(lab, PACKAGE | {"pk.py": "", "tests/test_a.py": "def test_it():\n    pass\n"})
    (lab.folder / "p/top").symlink_to(".")
    assert list(cases(run_folder(lab, {}))) == ["tests/test_a.py::test_it"]


@pytest.mark.parametrize("name", ["vec_test", "unit"])
def test_a_program_that_is_named_like_a_test_starts_in_its_makefiles_folder(lab, name):
    reads = '#include <stdio.h>\nint main(void) { return !fopen("data", "r"); }\n'
    files = {"tests/Makefile": f"{name}: t.c\n\t$(CC) $< -o $@\n", "tests/t.c": reads, "tests/data": ""}
    done = run_folder(lab, files)
    assert cases(done, "outcome") == {f"./{name}": "passed"}, done


def test_an_option_of_the_labs_is_named_when_the_project_fails_with_it(lab):
    lists = START + 'option(VEC_USE_TEST "" OFF)\nif(VEC_USE_TEST)\n  add_subdirectory(test)\nendif()\n'
    done = run_folder(lab, {"CMakeLists.txt": lists})
    assert (done.status, "The lab gave -DVEC_USE_TEST=ON" in done.stdout) == (1, True), done


def test_an_option_for_the_tests_may_take_a_word(lab):
    option = 'set(P_TEST OFF CACHE STRING "")\nif(P_TEST STREQUAL "LIB")\nelseif(P_TEST STREQUAL "APP")\n'
    lists = CMAKE.replace("enable_testing()", option + "enable_testing()") + "endif()\n"
    assert cases(run_folder(lab, {"CMakeLists.txt": lists, "t.c": FAILS}), "outcome") == {"t": "failed"}


def test_a_makefiles_program_with_test_in_its_name_runs_unless_it_is_a_tool(lab):
    files = {"Makefile": "all: vectest testgen fastest\n", "vectest.c": PASSES, "fastest.c": FAILS}
    done = run_folder(lab, files | {"testgen.c": "int main(int argc, char **argv) { return *argv[1]; }\n"})
    assert cases(done, "outcome") == {"./vectest": "passed"}, done


def test_a_choice_of_meson_turns_the_tests_on_and_the_others_are_named(lab):
    build = (
        "project('p', 'c')\nif get_option('tests') != 'none'\n  test('t', executable('t', 't.c'))\nendif\n"
    )
    options = "option('tests', type: 'combo', choices: ['none', 'quick', 'full'])\n"
    done = run_folder(lab, {"meson.build": build, "meson_options.txt": options, "t.c": PASSES})
    assert len(cases(done)) == 1 and "may bring more tests: -Dtests=full." in done.stdout, done


ASSERTING = {
    "make": {"Makefile": f"CFLAGS = -DNDEBUG\n{MAKEFILE}"},
    "cmake": {"CMakeLists.txt": CMAKE + "set(CMAKE_BUILD_TYPE Release)\n"},
    "automake": {
        "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_OUTPUT(Makefile)\n",
        "Makefile.am": "AM_CFLAGS = -DNDEBUG\ncheck_PROGRAMS = t\nTESTS = t\n",
    },
}


@pytest.mark.parametrize("system", ASSERTING)
def test_a_macro_that_checks_by_assert_can_still_fail(lab, system):
    header = "#include <assert.h>\n#define EXPECT(x) \\\n    assert(x)\n"
    test = '#include "util.h"\nint main(void) { EXPECT(0); }\n'
    done = run_folder(lab, ASSERTING[system] | {"util.h": header, "t.c": test})
    assert sorted(check["outcome"] for check in done.results["checks"]) == ["failed", "passed"], done


def test_a_makefiles_program_that_is_plainly_a_test_runs_whatever_else_its_name_says(lab):
    done = run_folder(lab, {"Makefile": "all: test_speed\n", "test_speed.c": FAILS})
    assert cases(done, "outcome") == {"./test_speed": "failed"}, done
