import pytest

from lab.logs.missing import module_skipped_for, needs_in, too_old, wants_history


@pytest.mark.parametrize(
    ("excerpt", "what", "name"),
    [
        ("a.c:1:10: fatal error: gsl/gsl_sf.h: No such file or directory", "header", "gsl/gsl_sf.h"),
        ("a.c:1:10: fatal error: 'zlib.h' file not found", "header", "zlib.h"),
        ("/usr/bin/ld: cannot find -lfftw3f: No such file or directory", "library", "fftw3f"),
        ("checking for gzread in -lz... no\nconfigure: error: zlib is needed", "library", "z"),
        ("Package 'cfitsio', required by 'virtual:world', not found", "pkg-config module", "cfitsio"),
        (
            'meson.build:2:0: ERROR: Dependency "lcms2" not found, tried pkgconfig',
            "pkg-config module",
            "lcms2",
        ),
        ("  Could NOT find GSL (missing: GSL_LIBRARY)", "CMake package", "GSL"),
        ("configure.ac:9: error: possibly undefined macro: AX_PTHREAD", "macro", "AX_PTHREAD"),
        ("-- Could NOT find MPI\n-- Could NOT find GSL\nCMake Error: no gsl", "CMake package", "GSL"),
        ("make[1]: nasm: No such file or directory", "program", "nasm"),
        ("/lab/in/make/recipe.sh: 1: eval: time: not found", "program", "time"),
        ("/bin/sh: 1: bison: not found", "program", "bison"),
        ("E   ModuleNotFoundError: No module named 'yaml'", "Python module", "yaml"),
        ("python -m pytest: error: unrecognized arguments: --cov=mine", "Python module", "pytest_cov"),
    ],
)
def test_what_is_missing_is_read_from_each_tools_words(excerpt, what, name):
    assert needs_in(excerpt) == [(what, name)]


@pytest.mark.parametrize(
    "excerpt",
    [
        "checking for gzread in -lz... no\nchecking the CPU... arm\nconfigure: error: unknown CPU",
        "-- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)\nCMake Error at a:1: unknown processor",
        "/bin/sh: 1: git: not found\na.c:3:5: error: unknown type name '__m128'",
        "make: git: No such file or directory\ncc: error: unrecognized command-line option '-msse4.1'",
        "make: ./my_test: No such file or directory",
        "ModuleNotFoundError: No module named 'mine._native'",
        "a.c:(.text+0x5): undefined reference to `sin'",
    ],
)
def test_other_failures_need_nothing(excerpt):
    assert needs_in(excerpt) == []


@pytest.mark.parametrize(
    ("excerpt", "is_for_a_version"),
    [
        ("  CMake 9.1 or higher is required.  You are running version 3.31.6", True),
        ("meson.build:1:0: ERROR: Meson version is 1.7.0 but project requires >=9", True),
        ("ERROR: Package 'mine' requires a different Python: 3.13.5 not in '<3.12'", True),
        ('-- Could NOT find GSL: Found unsuitable version "2.8", but\nCMake Error: unknown CPU', False),
    ],
)
def test_a_version_that_will_not_do(excerpt, is_for_a_version):
    assert bool(too_old(excerpt)) == is_for_a_version


NO_GIT = "fatal: not a git repository (or any parent up to mount point /)\nStopping at filesystem boundary."


@pytest.mark.parametrize(
    ("excerpt", "status", "stopped_by_git"),
    [
        (NO_GIT, 128, True),
        (f"{NO_GIT}\nmake[1]: *** [Makefile:4: version.h] Error 128", 2, True),
        (f"cd /build && git describe\n{NO_GIT}\nninja: build stopped: subcommand failed.", 1, True),
        (f"{NO_GIT}\nCMake Error at CMakeLists.txt:4 (string):\n  string sub-command REGEX", 1, True),
        (f"{NO_GIT}\nCMake Error at CMakeLists.txt:4 (message):\n  Git gave no version", 1, True),
        ("meson.build:1:25: ERROR: Command `/usr/bin/git describe` failed with status 128.", 1, True),
        ("CalledProcessError: Command '['git', 'describe']' returned non-zero exit status 128.", 1, True),
        (NO_GIT, 1, False),
        (f"{NO_GIT}\nmake: *** No rule to make target 'a.c', needed by 'a'.  Stop.", 2, False),
        (f"{NO_GIT}\nCMake Error at CMakeLists.txt:4 (message):\n  unknown CPU", 1, False),
        (f"a.c:1:2: error: unknown type name\n{NO_GIT}\nninja: build stopped: subcommand failed.", 1, False),
    ],
)
def test_a_build_that_stops_for_want_of_a_repository(excerpt, status, stopped_by_git):
    assert wants_history(excerpt, status) == stopped_by_git


@pytest.mark.parametrize("reason", ["sympy is not installed", "Skipping, sympy not available"])
def test_a_skip_names_the_module_that_it_wants(reason):
    assert module_skipped_for(reason).name == "sympy"
