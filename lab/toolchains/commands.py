"""How to read a GCC or Clang command. The shell wrappers are filled from these tables.

The coverage launcher imports this file inside the image, so it needs only Python 3.9's own library.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

Option = tuple[str, ...]
"""A file or an option, with the option's value if it takes one."""

C = (".c",)
CXX = (".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP")
FIXED_FORTRAN = (".f", ".for", ".ftn", ".fpp", ".f77")
FORTRAN = (*FIXED_FORTRAN, ".f90", ".f95", ".f03", ".f08", ".f18")
"""In lower case. In upper case, the file is preprocessed first."""
CODE = (*C, *CXX, *FORTRAN, *(suffix.upper() for suffix in FORTRAN))
SOURCES = (*CODE, ".S", ".s", ".i", ".ii")
HEADERS = (".h", ".hh", ".hp", ".hpp", ".hxx", ".h++", ".inl", ".ipp", ".tcc", ".tpp", ".txx")
FORTRAN_HEADERS = (".fi", ".fh")

WITH_VALUE = (
    *("-o", "-MF", "-MT", "-MQ", "-x", "-D", "-U", "-I", "-J", "-L", "-l", "-T", "-e", "-u", "-z", "-B"),
    *("-include", "-include-pch", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "--sysroot"),
    *("-target", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm", "--param"),
)
QUESTIONS = ("-E", "-M", "-MM", "-fsyntax-only", "-###")
"""With one of these, a command makes no code."""
WITHOUT_LINKING = ("-c", "-S")

# Autoconf, CMake and Meson compile probes to find out about the compiler.
PROBE_SOURCES = ("/conftest.", "/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/")
"""Parts of the path of a probe's source or output."""
PROBE_OUTPUTS = ("/CMakeFiles/", "/meson-private/")
"""Parts of the paths of the probes' programs that stay in a build's folder."""
PROBE_PROGRAMS = ("conftest", "cmTC_", "output.", "sanitycheck", "a.out")
"""The starts of those programs' names."""


def options(arguments: Iterable[str]) -> Iterator[Option]:
    """Yield each file and option. `-oFILE`, `-xLANGUAGE` and `-IFOLDER` are split, as if written apart."""
    rest = iter(arguments)
    for word in rest:
        if word in WITH_VALUE:
            yield word, next(rest, "")
        else:
            yield (word[:2], word[2:]) if word[:2] in ("-o", "-x", "-I") else (word,)


def is_source(word: str) -> bool:
    return not word.startswith("-") and word.endswith(SOURCES)


def is_probe(path: str) -> bool:
    return any(part in path for part in PROBE_SOURCES)


def _any_of(pattern: str, words: Iterable[str]) -> str:
    return "|".join(pattern.format(word) for word in words)


SHELL_PATTERNS = {
    "CODE": _any_of("*{}", CODE),
    "SOURCES": _any_of("*{}", SOURCES),
    "HEADERS": _any_of("*{}", HEADERS),
    "QUESTIONS": _any_of("{}", QUESTIONS),
    "UNLINKED": _any_of("{}", WITHOUT_LINKING),
    "PROBES": _any_of("*{}*", PROBE_SOURCES),
}
"""Patterns for `case`, each of which stands for `@NAME@` in a script."""
