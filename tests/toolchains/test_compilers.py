"""`-march=native` means the target, and `compiler`, `python` and `conda` choose what builds get."""

import json

import pytest

from lab.errors import UsageError
from lab.scenario.load import load

# It passes where the compiler's idea of the CPU is the CPU's own.
NATIVE = """\
#ifdef __aarch64__
#include <sys/auxv.h>
#define HAS (getauxval(AT_HWCAP) & HWCAP_SVE)
#else
#define HAS __builtin_cpu_supports("avx2")
#endif
int main(void) {
#if defined __ARM_FEATURE_SVE
    __asm__("rdvl x9, 1" ::: "x9");
#elif defined __AVX2__
    __asm__("vpaddd %ymm7, %ymm7, %ymm7");
#else
    return HAS != 0;
#endif
}
"""


def native(lab, keys, start=""):
    lab.write("s/t.c", NATIVE)
    option = "$([ $LAB_ARCH = aarch64 ] && echo -mcpu || echo -march)=native"
    build = json.dumps(f"{start} $CC {option} -c $SRC/s/t.c && $CC t.o")
    return lab.run(f"sources: {{s: {{path: s}}}}\nchecks: {{name: t, run: ./a.out}}\nbuild: {build}\n{keys}")


heavy = pytest.mark.heavy


@pytest.mark.parametrize(
    ("mode", "compiler"),
    [
        ("cross", "gcc"),
        ("cross", "clang"),
        ("hybrid", "gcc"),
        pytest.param("hybrid", "clang", marks=heavy),
        pytest.param("emulated", "gcc", marks=heavy),
    ],
)
def test_native_means_each_target(lab, mode, compiler):
    keys = f"build_mode: {mode}\ncompiler: {compiler}\nbuild_per: target\n"
    run = native(
        lab,
        keys + "targets: [x86_64/v3, x86_64/v2, neoverse-v1, neoverse-n1]",
        "env -i PATH=/usr/bin" * (compiler == "gcc"),
    )
    assert [check["outcome"] for check in run.checks()] == ["passed"] * 4, run


@pytest.mark.parametrize("mode", ["cross", pytest.param("emulated", marks=heavy)])
def test_in_one_build_for_all_it_means_the_default_target(lab, mode):
    run = native(lab, f"build_mode: {mode}\ntargets: [neoverse-n1, x86_64/v2]")
    assert run.check(target="aarch64/neoverse-n1")["outcome"] == "passed", run
    assert "`native` meant aarch64/neoverse-n1" in run.stdout
    lesser = run.check(target="x86_64/v2")
    assert lesser["outcome"] == "error" and "build_per: target" in lesser["reason"]


def test_flags_and_a_launcher_reach_a_compiler_whose_environment_is_cleared(lab):
    lab.write("s/launcher", '#!/bin/sh\necho "launched $*"\nexec "$@"\n').chmod(0o755)
    run = lab.run("""
        sources: {s: {path: s}}
        targets: x86_64
        env: {LAB_COMPILER_FLAGS: "-DA='$$x' -DB=*", LAB_COMPILER_LAUNCHER: $SRC/s/launcher}
        build: env -i /usr/bin/cc -dM -E - < /dev/null; ccache gcc --version
    """)
    log = run.log(run.build())
    assert "#define A '$x'" in log and "#define B *" in log and log.count("launched /lab/drivers/") == 2, log


VERSION = "#include <stdio.h>\nint main(void) { puts(__VERSION__); }\n"


def version_scenario(lab, keys):
    lab.write("s/t.c", VERSION)
    return f"sources: {{s: {{path: s}}}}\n{keys}\n"


def test_a_makefile_that_says_gcc_gets_the_chosen_compiler(lab):
    keys = "compiler: gcc\nchange: {compiler: clang}\ntargets: x86_64\nreruns: 1\n"
    keys += "build: gcc -c $SRC/s/t.c && gcc t.o\nchecks: {name: t, run: ./a.out, stdout: Clang}"
    run = lab.run(version_scenario(lab, keys))
    assert run.check(side="patched")["verdict"] == "fixed" and "COMPILER=clang" in run.stdout, run


@pytest.mark.parametrize("mode", [pytest.param("cross", marks=heavy), "hybrid"])
def test_versions_from_debian_and_from_conda_forge(lab, mode):
    keys = f"compiler: [gcc-12, gcc-15, clang-19]\nbuild_mode: {mode}\n"
    keys += "builds: {b: {sources: s, steps: $CXX -x c++ $SRC/s/t.c}}\n"
    keys += """checks: {name: t, run: './a.out | grep -E "(^| )${COMPILER#*-}\\."'}"""
    run = lab.run(version_scenario(lab, keys))
    assert [check["outcome"] for check in run.checks()] == ["passed"] * 6, run


def test_a_compiler_that_nobody_has_is_no_fault_of_the_software(lab):
    run = lab.run("compiler: gcc-99\ntargets: x86_64\nbuild: $CC --version")
    assert run.status == 3 and "conda-forge can't give that" in run.build()["reason"], run


@pytest.mark.parametrize("mode", [pytest.param("cross", marks=heavy), "hybrid"])
def test_an_old_python_a_conda_library_and_an_sdist(lab, mode):
    lab.write(
        "s/t.c", "#include <gsl/gsl_sf_bessel.h>\nint main(void) { return gsl_sf_bessel_J0(0) != 1; }\n"
    )
    run = lab.run(f"""
        sources: {{s: {{path: s}}}}
        build_mode: {mode}
        python: "3.9"
        conda: ["gsl:target", jq]
        pip: "crcmod==1.7:target"
        build: jq --version && $CC $SRC/s/t.c -lgsl -lgslcblas
        checks:
          - {{name: library, run: ./a.out}}
          - name: python
            run: $PYTHON -c 'import crcmod._crcfunext as c; print(c.__file__)' | grep cpython-39-$LAB_ARCH
    """)
    assert [check["outcome"] for check in run.checks()] == ["passed"] * 4, run
    assert all("conda-target:gsl" in image["packages"] for image in run.results["images"])


@pytest.mark.parametrize("mode", [pytest.param("cross", marks=heavy), "hybrid"])
def test_pip_builds_an_sdist_for_the_target(lab, mode):
    run = lab.run(f"""
        build_mode: {mode}
        targets: aarch64
        pip: "crcmod==1.7:target"
        checks: {{name: c, run: $PYTHON -c 'import crcmod._crcfunext'}}
    """)
    assert run.status == 0, run


def scenario(tmp_path, text):
    return load(tmp_path / "s.yaml", text + "\nchecks: {name: t, run: 'true'}").scenario


def test_a_list_is_an_axis_of_the_builds_for_the_target(tmp_path):
    builds = "builds: {tool: {arch: host, steps: a}, lib: {steps: b}}"
    loaded = scenario(tmp_path, f"compiler: [gcc-12, clang]\npython: 3.10\n{builds}")
    assert loaded.matrix.axes == {"COMPILER": ("gcc-12", "clang")}
    assert [build.axes for build in loaded.stack.values()] == [(), ("COMPILER",)]
    assert loaded.choice("python", {}) == "3.10"


def test_without_the_key_an_axis_of_that_name_is_the_scenarios_own(tmp_path):
    assert (
        scenario(tmp_path, "matrix: {COMPILER: [icx, gcc]}").choice("compiler", {"COMPILER": "icx"}) is None
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("name: a\ncompiler: [gcc12]", r"s.yaml:2.*`gcc12` is not a compiler"),
        ("python: 2.7", r"s.yaml:1.*not a version of Python 3"),
        ("compiler: [gcc]\nmatrix: {COMPILER: [clang]}", r"s.yaml:2.*keep one"),
        ("compiler: [gcc, clang]\nchange: {compiler: gcc-12}", r"s.yaml:2.*is an axis"),
    ],
)
def test_mistakes(tmp_path, text, problem):
    with pytest.raises(UsageError, match=problem):
        scenario(tmp_path, text)


@pytest.mark.parametrize(
    ("image", "compiler"),
    [("debian-13", "clang-22"), pytest.param("debian-12", "clang-15", marks=pytest.mark.heavy)],
)
def test_a_clang_whose_libraries_have_other_names_works_for_aarch64(lab, image, compiler):
    run = lab.run(f"""
        image: {image}
        compiler: {compiler}
        targets: aarch64/sve128
        build: echo 'int main() {{ return __clang_major__ != {compiler[-2:]}; }}' | $CC -x c -
        checks: {{name: runs, run: ./a.out}}
    """)
    assert run.status == 0, run
