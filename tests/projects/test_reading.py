"""What the lab learns from a project's files, without running any of them."""

import codecs

import pytest

from lab.errors import UsageError
from lab.projects import make, requirements
from lab.projects.autotools import Autotools
from lab.projects.cmake import CMake
from lab.projects.kind import Project
from lab.projects.meson import Meson
from lab.projects.python import Python
from lab.projects.registry import kinds_in
from tests.support import commit_all, git

SAVED = {
    "plain": str.encode,
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.fixture(params=SAVED)
def project(request, tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(SAVED[request.param](text))
        return tmp_path

    return write


def names(needs):
    return [need.name for need in needs]


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"Makefile": "all:\n", "pyproject.toml": "[tool.ruff]\n"}, "make"),
        ({"Makefile": "test:\n", "setup.py": "", "tests/test_a.py": ""}, "python"),
        ({"CMakeLists.txt": "project(x)\n", "meson.build": "test('a', a)\n"}, "meson"),
        ({"CMakeLists.txt": "add_test(a a)\n", "meson.build": "test('a', a)\n"}, "cmake"),
        ({"configure.ac": "", "Makefile.am": "TESTS = a\n", "Makefile": "check:\n"}, "autotools"),
    ],
)
def test_the_build_system_with_the_tests_is_chosen(project, files, kind):
    assert kinds_in(project(files))[0].name == kind


@pytest.mark.parametrize(
    ("lists", "options"),
    [
        ('project(vec)\noption(VEC_USE_TEST "" OFF)\noption(VEC_SHARED "" ON)\n', ["VEC_USE_TEST"]),
        ('project(vec)\noption(${PROJECT_NAME}_BUILD_TESTS "")\n', ["vec_BUILD_TESTS"]),
        ('option(DEVELOPER "" OFF)\nif(DEVELOPER)\n  enable_testing()\nendif()\n', ["DEVELOPER"]),
        ('project(vec)\noption(VEC_DISABLE_TESTS "")\noption(VEC_CUDA_TESTS "")\n# option(TESTS "")\n', []),
    ],
)
def test_cmake_options_that_turn_the_tests_on(project, lists, options):
    assert CMake().facts(project({"CMakeLists.txt": lists}))["options"] == options


def test_cmake_needs_only_what_a_default_build_with_tests_requires(project):
    top = """option(BUILD_TESTS "" OFF)
        option(WITH_GPU "" OFF)
        find_package(ZLIB REQUIRED)
        find_package(Doxygen)
        if(WITH_GPU)
          find_package(CUDA REQUIRED)
        elseif(NOT WIN32 AND BUILD_TESTS)
          add_subdirectory(tests)
        endif()
        """
    below = "pkg_check_modules(F REQUIRED IMPORTED_TARGET fftw3>=3.3)\n"
    folder = project({"CMakeLists.txt": top, "tests/CMakeLists.txt": below})
    assert names(CMake().needs(folder)) == ["ZLIB", "fftw3"]


def test_meson_turns_on_the_tests_and_not_their_extras(project):
    tests = """if not get_option('dev')
          subdir_done()
        endif
        test('a', executable('a', dependencies: [dependency('libpng'), dependency('x', required: false)]))
        if get_option('fuzz') == false
          subdir_done()
        endif
        dependency('fuzzer')
        """
    options = "".join(f"option('{name}', type: 'boolean', value: false)\n" for name in ("dev", "fuzz"))
    folder = project(
        {"meson.build": "subdir('tests')\n", "tests/meson.build": tests, "meson.options": options}
    )
    assert Meson().facts(folder)["options"] == {"dev": "true"}
    assert names(Meson().needs(folder)) == ["libpng"]


def test_autotools_needs_what_configure_gives_up_without(project):
    text = """AC_CHECK_LIB([gmp], [__gmpz_init], [], [AC_MSG_ERROR([no GMP])])
AC_CHECK_LIB([optional], [f])
PKG_CHECK_MODULES([FITS], [cfitsio >= 3])
dnl PKG_CHECK_MODULES([OLD], [old])
"""
    assert names(Autotools().needs(project({"configure.ac": text}))) == ["cfitsio", "gmp"]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"autogen.sh": ""}, "NOCONFIGURE=1 bash ./autogen.sh"),
        ({"autogen.sh": "", "configure": ""}, "autoreconf --force --install"),
        ({"config.h.in": "/* Generated from configure.ac by autoheader. */"}, "autoreconf --force --install"),
        ({"config.h.in": "#undef MINE\n"}, "AUTOHEADER=true autoreconf --force --install"),
    ],
)
def test_configure_is_always_made_again(project, files, command):
    folder = project({"configure.ac": "AC_CONFIG_HEADERS([config.h])\n", **files})
    assert Autotools().facts(folder)["generate"] == command


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"Makefile": ".PHONY: all test\nall:\ntest: all\n\t./t\n"}, "make -k test"),
        (
            {"Makefile": "include rules.mk\n", "rules.mk": "a \\\n check:\n"},
            "make -k --eval '.PHONY: check' check",
        ),
        ({"Makefile": "all:\n", "tests/Makefile": ".PHONY: check\ncheck:\n"}, "make -k -C tests check"),
        ({"Makefile": ".PHONY: test\ncheck: lint\ntest:\n\t./t\n"}, "make -k test"),
        ({"Makefile": "test:\n\tcc test.c -o $@\n"}, "make -k --eval 'run-test: test; ./test' run-test"),
        (
            {"Makefile": "test:\n\tcc test.c -o $@\n", "test.c": "fgets(line, 9, stdin);"},
            "make -k --eval '.PHONY: test' test",
        ),
        ({"Makefile": ".PHONY: check\ncheck:\n\t./t --format\n\t./t\ntest:\n"}, "make -k check"),
        ({"Makefile": "test := 1\ncheck: CFLAGS += -g\n"}, None),
    ],
)
def test_a_makefiles_test_target(project, files, command):
    assert make.test_command(project(files)) == command


def test_a_line_that_is_no_requirement_is_named(project):
    folder = project({"setup.py": "", "requirements.txt": "numpy\n\nscipy 1.0\n"})
    with pytest.raises(UsageError, match=r"requirements\.txt:3: 'scipy 1\.0'"):
        requirements.requirements(folder)


def test_the_pretended_version_is_the_projects_own_or_else_a_high_one(project):
    folder = project({"pyproject.toml": "[tool.setuptools_scm]\n"})

    def version():
        return Python().environment(Project(folder=folder)).get("SETUPTOOLS_SCM_PRETEND_VERSION")

    assert version() == "9999.0.0"
    project({"CHANGES.md": "## 2.1 (unreleased)\n## 2.0\n"})
    assert version() == "2.1"
    commit_all(folder)
    git(folder, "tag", "v2.0.5")
    assert version() == "2.0.5"
    project({"PKG-INFO": "Version: 3\n"})
    assert version() is None
