"""One suite of shell scripts, under each test runner."""

import re

from tests.projects.changes import write

CMAKE = """
    project(p NONE)
    enable_testing()
    file(GLOB all RELATIVE ${CMAKE_SOURCE_DIR} *.sh)
    foreach(one ${all})
      add_test(${one} ${CMAKE_SOURCE_DIR}/${one})
    endforeach()
"""
MESON = """
    project('p')
    foreach one: run_command('sh', '-c', 'echo *.sh').stdout().split()
      test(one, find_program(one))
    endforeach
"""
MAKEFILE = "check: $(addsuffix .run,$(sort $(wildcard *.sh)))\n%.run:\n\t./$*\n"
CONFIGURE = "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
PYTEST = """
import glob, subprocess, pytest

@pytest.mark.parametrize("name", sorted(glob.glob("*.sh")))
def test(name):
    subprocess.run(["./" + name], check=True)
"""
COPY = "cp -a $SRC/p/. ."
SUITES = {
    "ctest": ({"CMakeLists.txt": CMAKE}, "cmake $SRC/p", "suite: {run: ctest, format: ctest}"),
    "meson": ({"meson.build": MESON}, "meson setup . $SRC/p", "suite: {run: meson test -j 1, format: meson}"),
    "make": ({"Makefile": MAKEFILE}, COPY, "suite: {run: make -k check, format: make}"),
    "automake": (
        {"configure.ac": CONFIGURE},
        f"{COPY} && echo TESTS = *.sh > Makefile.am && autoreconf -i && ./configure",
        "suite: {run: make -k check, format: automake}",
    ),
    "pytest": ({"test_a.py": PYTEST}, COPY, "pytest: test_a.py"),
}


def suite_of_scripts(lab, format, scripts, keys=""):
    """Write a scenario whose suite has each of the shell `scripts` as a case, in the order of their names."""
    files, build, check = SUITES[format]
    write(lab, files | {f"{name}.sh": f"#!/bin/sh\n{text}\n" for name, text in scripts.items()})
    scenario = f"sources: {{p: {{path: p}}}}\ntargets: x86_64\nreruns: 1\nbuild: {build}\n"
    return lab.write("s.yaml", f"{scenario}{keys}\nchecks:\n  name: t\n  grace: 2s\n  {check}\n").name


def by_script(check):
    return {re.findall(r"\w+", case["name"].replace(".sh", ""))[-1]: case for case in check["cases"]}
