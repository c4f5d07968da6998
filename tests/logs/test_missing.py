import pytest

from lab.logs.missing import needs_in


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
        ("make[1]: nasm: No such file or directory", "program", "nasm"),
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
        "make: ./my_test: No such file or directory",
        "ModuleNotFoundError: No module named 'mine._native'",
        "a.c:(.text+0x5): undefined reference to `sin'",
    ],
)
def test_other_failures_need_nothing(excerpt):
    assert needs_in(excerpt) == []
