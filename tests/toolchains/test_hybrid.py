"""A hybrid build takes the machine for the target, and makes what the target's own compilers would."""

import pytest

from lab.images import host_tools
from lab.targets.platform import Platform
from lab.toolchains.languages import TWINS
from tests.support import diff

ANSWERS = {
    "uname": "aarch64",
    "arch": "aarch64",
    "bash": "aarch64 aarch64-unknown-linux-gnu",
    "make": "aarch64-unknown-linux-gnu",
    "dumpmachine": "aarch64-linux-gnu",
    "lscpu": "aarch64",
    "cpuinfo": "0xd0c",
    "features": "evtstrm",
    "config.guess": "aarch64-unknown-linux-gnu",
    "perl": "aarch64-linux-gnu-thread-multi",
    "python": "linux-aarch64 .cpython-313-aarch64-linux-gnu.so",
    "dpkg": "arm64",
    "libm": "/usr/lib/aarch64-linux-gnu/libm.so",
    "cmake": "aarch64 aarch64 FALSE aarch64-linux-gnu 0",
    "meson": "aarch64 aarch64 false lib",
}


def written(run, name):
    (path,) = run.folder.glob(f"out/builds/*/*/{name}")
    return path.read_text()


def answers(run):
    return dict(line.split(": ") for line in written(run, "answers").splitlines())


@pytest.fixture(scope="module")
def hybrid(run_data):
    return run_data("hybrid/scenario.yaml")


def test_every_question_names_the_target_and_the_programs_run(hybrid):
    assert hybrid.status == 0 and hybrid.build()["mode"] == "hybrid", hybrid
    assert answers(hybrid).items() >= ANSWERS.items()
    assert "/usr/lib/aarch64-linux-gnu/pkgconfig" in answers(hybrid)["pkg-config"]


def test_the_heavy_tools_are_not_emulated(hybrid):
    emulated = {line.rpartition("/")[2] for line in written(hybrid, "emulated").splitlines()}
    assert "lscpu" in emulated
    assert not emulated & {"bash", "cc1", "cc1plus", "f951", "lto1", "cmake", "ninja", "make", "sed", "dpkg"}
    assert not [name for name in emulated if name.startswith("aarch64-linux-gnu-")]


def test_only_the_commands_that_debians_installs_repeat_get_the_machines_python(lab):
    count = "grep -c python /lab/run/programs || true"
    tag, other = "import sys; print(sys.implementation.cache_tag)", "print(1)"
    script = f"python3 -c '{tag}' > /dev/null; {count}; python3 -c '{other}' > /dev/null; {count}"
    done = lab("exec", "--target", "aarch64/neoverse-n1", "--", f"touch /lab/run/programs; {script}")
    assert done.stdout.split()[-2:] == ["0", "1"], done


@pytest.mark.heavy
def test_an_emulated_build_gives_the_same_answers_and_bytes(hybrid):
    scenario = hybrid.lab.folder / "hybrid/scenario.yaml"
    scenario.write_text(scenario.read_text().replace("build_mode: hybrid", "build_mode: emulated"))
    emulated = hybrid.lab.run(scenario)
    assert written(emulated, "sums") == written(hybrid, "sums")
    assert answers(emulated) | {name: ANSWERS[name] for name in ("cpuinfo", "features")} == answers(hybrid)


KERNELS = "all:\n\t$(CC) -o /build/t $(if $(filter aarch64,$(shell uname -m)),neon.c,plain.c)\n"
PASSES = "int main(void) { return 0; }\n"


def test_a_fault_behind_uname_is_found(lab):
    for name, text in {"Makefile": KERNELS, "neon.c": PASSES, "plain.c": PASSES}.items():
        lab.write(f"s/{name}", text.encode())
    lab.write("break.patch", diff("neon.c", PASSES, PASSES.replace("0", "1")))
    run = lab.run("""
        sources: {s: {path: s}}
        change: {patches: {s: break.patch}}
        targets: [x86_64, aarch64]
        build_mode: hybrid
        reruns: 1
        build: make -C $SRC/s
        checks: {name: t, run: ./t}
    """)
    verdicts = {check["target"]: check["verdict"] for check in run.checks(side="patched")}
    assert verdicts == {"x86_64": "unchanged", "aarch64": "regressed"}, run


def test_a_build_that_fails_only_as_a_cross_build_suggests_hybrid(lab):
    scenario = "targets: [x86_64, aarch64]\nbuild: test $(uname -m) = $LAB_ARCH && $CC -xc -c /dev/null\n"
    run = lab.run(scenario)
    assert run.status == 1 and "`build_mode: hybrid`" in run.stdout, run
    assert lab.run(scenario + "build_mode: hybrid").status == 0
    assert "hybrid" not in lab.run(scenario.replace("=", "= no")).stdout


def test_a_build_that_needs_a_better_cpu_is_no_fault_of_the_software(lab):
    lab.write("s/t.c", "#include <arm_sve.h>\nint main(void) { return !svcntb(); }\n")
    scenario = """
        sources: {s: {path: s}}
        targets: sve256
        build_mode: hybrid
        build: cc -march=armv8-a+sve $SRC/s/t.c && ./a.out
    """
    run = lab.run(scenario)
    assert run.status == 3 and "build_per: target" in run.build()["reason"], run
    assert lab.run(scenario + "    build_per: target").status == 0


@pytest.mark.heavy
@pytest.mark.parametrize("arch", ["ppc64le", "s390x", "riscv64"])
def test_the_other_architectures(lab, arch):
    lab.copy("hybrid")
    run = lab.run("hybrid/scenario.yaml", "--target", arch)
    assert run.status == 0 and answers(run)["uname"] == arch, run
    assert "cc1" not in written(run, "emulated")


def test_archspec_names_each_core(lab):
    run = lab.run("""
        targets: [cortex-a72, neoverse-n1, neoverse-v1, neoverse-n2, a64fx]
        build_mode: hybrid
        build_per: target
        pip: archspec
        build: archspec cpu | tr _ - > named
        checks: [{name: named, run: 'test "$(cat named)" = "${LAB_TARGET#*/}"'}]
    """)
    assert run.status == 0 and len(run.builds()) == 5, run


@pytest.mark.heavy
def test_clang_optimises_at_link_time(lab):
    lab.write("s/t.c", PASSES)
    build = "clang -flto -c $SRC/s/t.c && ar rcs libt.a t.o && clang -flto -L. -lt && ./a.out"
    run = lab.run(f"sources: {{s: {{path: s}}}}\ntargets: aarch64\nbuild_mode: hybrid\nbuild: {build}")
    assert run.status == 0, run


def test_in_docker(lab, engines):
    lab.copy("hybrid")
    run = lab.run("hybrid/scenario.yaml", "--runtime", "docker", env={"DOCKER_HOST": engines("docker")})
    assert run.status == 0 and answers(run).items() >= ANSWERS.items(), run


def test_a_compiler_is_paired_with_the_cross_one_of_its_release():
    packages = {"g++-14:arm64": "14.2.0-19", "bash:arm64": "5.2.37-2+b5", "pkgconf:arm64": "1.8.1-4"}
    assert host_tools.wanted(packages, Platform.of("x86_64", "aarch64", "hybrid"), TWINS) == {
        "g++-14-aarch64-linux-gnu": "14.2.0",
        "bash": "5.2.37",
    }
