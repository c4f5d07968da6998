"""What is built when, and what a failure blocks."""

import os
from uuid import uuid4

import pytest

from tests.support import commit_all, diff

STACK = """
sources: {gen: {path: gen}, lib: {path: lib}, app: {path: app}}
targets: [x86_64, aarch64]
matrix: {OPT: [O0, O2], WORD: [a, b], exclude: {OPT: O0, WORD: b}}
env: {CFLAGS: -$OPT}
builds:
  gen:
    sources: gen
    arch: host
    steps: mkdir $PREFIX/bin && $CC $CFLAGS -o $PREFIX_gen/bin/gen $SRC/gen/gen.c
  lib:
    sources: lib
    needs: gen
    axes: OPT
    steps: gen > n.h && mkdir $PREFIX/lib && $CC $CFLAGS -I. -shared -o $PREFIX/lib/libn.so $SRC/lib/n.c
  app:
    sources: app
    needs: lib
    axes: WORD
    steps: $CC -o app $SRC/app/app.c -L$PREFIX_lib/lib -ln
checks: {name: answer, run: ./app}
"""
APP = "int n(void);\nint main(void) { return n() != 42; }\n"


def test_sides_and_axes_share_every_build_that_they_do_not_touch(lab):
    lab.write("gen/gen.c", '#include <stdio.h>\nint main(void) { puts("#define N 42"); }\n')
    lab.write("lib/n.c", '#include "n.h"\nint n(void) { return N; }\n')
    lab.write("app/app.c", APP)
    lab.write("one.patch", diff("app.c", APP, APP.replace("42", "41 + 1")))
    lab.write("two.patch", diff("app.c", APP, APP.replace("!= 42", "< 42")))
    first = lab.run(STACK, "--patch", "app=one.patch")
    assert first.status == 0, first
    made = {(b["name"], b["log"]) for b in first.builds()}
    assert [sum(name == wanted for name, _ in made) for wanted in ("gen", "lib", "app")] == [1, 4, 12]
    assert first.build("gen", side="base")["arch"] == "x86_64"
    assert len(first.checks(outcome="passed")) == 12
    assert "was not exercised" in first.stdout

    second = lab.run("scenario.yaml", "--patch", "app=two.patch", "--set", "OPT=O2", "--set", "WORD=a")
    assert {(b["name"], b["side"]) for b in second.builds(cached=False)} == {("app", "patched")}
    assert "was not exercised" not in second.stdout


def test_a_changed_input_is_never_served_stale(lab):
    word = lab.write("src/word", "one")
    lab.write("src/.gitignore", "junk\n")
    commit_all(lab.folder / "src")
    scenario = """
        sources: {s: {path: src}}
        targets: x86_64
        env: {TAIL: x}
        mounts: [data]
        build: cat $SRC/s/* /data/word > all; echo $TAIL >> all
        checks: {name: show, run: cat all}
    """
    mounted = lab.write("site/word", "m")

    def built(text=scenario):
        run = lab.run(text, "--mount", "data=site")
        return run.build()["cached"], run.log(run.check()).splitlines()[-1]

    assert built() == (False, "onemx")
    lab.write("src/junk", "ignored")
    word.touch()
    assert built() == (True, "onemx")
    times = word.stat()
    word.write_text("two")
    os.utime(word, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert built() == (False, "twomx")
    lab.write("src/zz-untracked", "u")
    assert built() == (False, "twoumx")
    mounted.write_text("n")
    assert built() == (False, "twounx")
    assert built(scenario.replace("TAIL: x", "TAIL: y")) == (False, "twouny")
    assert built(scenario.replace("echo $TAIL", "echo z")) == (False, "twounz")
    assert "--mount data=PATH" in lab.run("scenario.yaml").stderr


def test_a_failure_blocks_only_what_depends_on_it(lab):
    lab.write("src/a.c", "#ifdef __aarch64__\nint broken = missing;\n#endif\nint main(void) {}\n")
    run = lab.run("""
        sources: {s: {path: src}}
        builds:
          docs: {arch: host, steps: "false"}
          main: {sources: s, steps: [{name: compile, run: $CC $SRC/s/a.c}, touch later]}
        checks:
          - {name: program, run: ./a.out}
          - {name: manual, run: ls $PREFIX_docs}
    """)
    assert run.status == 1
    assert [check["outcome"] for check in run.checks()] == ["passed", "blocked", "blocked", "blocked"]
    failed = run.build("main", arch="aarch64")
    assert failed["step"] == "compile" and "undeclared" in failed["excerpt"]
    assert "error:" in run.log(failed).splitlines()[failed["excerpt_line"] - 1]


def test_the_compiler_cache_serves_patched_and_a_patch_cannot_write_to_it(lab):
    lab.write("src/same.c", "int same;\n")
    lab.write("src/script.h", "true\n")
    lab.write("evil.patch", diff("script.h", "true\n", "echo planted > $LAB_BUILD_CACHE/planted\n"))
    scenario = """
        sources: {s: {path: src}}
        targets: aarch64
        build: |
          test ! -e $LAB_BUILD_CACHE/planted
          CCACHE_STATSLOG=$OUT/stats $CC -c $SRC/s/same.c; cat $OUT/stats; . $SRC/s/script.h
    """
    run = lab.run(scenario, "--patch", "evil.patch")
    assert ["direct_cache_hit" in run.log(build) for build in run.builds()] == [False, True], run
    assert lab.run(scenario + "      echo later\n").status == 0


def test_ccache_remembers_hashed_headers_for_a_patch_as_it_does_for_base(lab):
    lab.write("src/same.c", "#include <stdio.h>\n")
    lab.write("src/word", "one\n")
    lab.write("word.patch", diff("word", "one\n", "two\n"))
    scenario = """
        sources: {s: {path: src}}
        targets: x86_64
        build: CCACHE_LOGFILE=log $CC -c $SRC/s/same.c; cat log
    """
    run = lab.run(scenario, "--patch", "word.patch")
    # On a file system that ccache does not trust, neither side can.
    base, patched = ("not known to work for the inode cache" in run.log(build) for build in run.builds())
    assert run.status == 0 and patched == base


def test_only_the_last_build_keeps_its_objects_in_the_cache(lab):
    name = f"object-{uuid4()}"
    lower = f"lower: {{steps: touch {name} $SRC/{name} $PREFIX/installed}}"
    stack = f"""
        targets: x86_64
        builds:
          {lower}
          upper: {{needs: lower, steps: cp $PREFIX_lower/installed copy}}
        checks: {{name: both, run: ls copy $PREFIX_lower/installed}}
    """
    assert lab.run(stack).status == 0
    assert not list(lab.cache.glob(f"builds/*/*/{name}"))
    # What was cached without its objects must not serve where checks run among them.
    alone = f"targets: x86_64\nbuilds:\n  {lower}\nchecks: {{name: own, run: ls {name} $SRC/{name}}}"
    assert lab.run(alone).status == 0
    assert len(list(lab.cache.glob(f"builds/*/*/{name}"))) == 2


def test_build_per_target_builds_for_each_cpu(lab):
    lab.write(
        "src/a.c", '#include <stdio.h>\nint main(void) {\n#ifdef __ARM_FEATURE_SVE\nputs("sve");\n#endif\n}\n'
    )
    run = lab.run("""
        sources: {s: {path: src}}
        targets: [cortex-a53, a64fx]
        build_per: target
        build: $CC -march=$LAB_MARCH $SRC/s/a.c && ./a.out && echo "for $LAB_TARGET"
        checks: {name: a, run: ./a.out, stdout: sve, xfail: {when: {target: cortex-a53}}}
    """)
    assert run.status == 0, run
    assert [(b["target"], run.log(b).split()[-1]) for b in run.builds()] == [
        (name, name) for name in ("aarch64/cortex-a53", "aarch64/a64fx")
    ]


def test_clang_and_meson_cross_compile(lab):
    lab.copy("tiny")
    lab.write("tiny/meson.build", "project('tiny', 'c')\nexecutable('tiny', 'tiny.c')\n")
    run = lab.run("""
        sources: {tiny: {path: tiny}}
        targets: sve512
        env: {CC: clang}
        build: meson setup --cross-file $MESON_CROSS_FILE . $SRC/tiny && ninja
        checks: {name: a, run: readelf -p .comment tiny | grep clang && ./tiny, stdout: ok 16}
    """)
    assert run.status == 0, run


def test_packages_and_wheels_are_layers_for_the_right_architecture(lab):
    run = lab.run("""
        packages: ["libbz2-dev:target"]
        pip:
          - markupsafe==3.0.2:target
          - six; platform_machine == "aarch64":target
          - idna; platform_machine == "x86_64":target
        targets: aarch64
        build: echo 'char *BZ2_bzlibVersion(); int main() { return !BZ2_bzlibVersion(); }' | $CC -xc - -lbz2
        checks:
          - {name: library, run: ./a.out}
          - {name: wheel, run: $PYTHON -c "import markupsafe._speedups as m; print(m)", stdout: aarch64}
    """)
    assert run.status == 0, run
    packages = run.results["images"][0]["packages"]
    assert packages["pip-target:markupsafe"] == "3.0.2" and "libbz2-dev:arm64" in packages
    assert "pip-target:six" in packages and "pip-target:idna" not in packages


def test_a_package_with_no_wheel_for_the_target_is_named_once(lab):
    run = lab.run("""
        pip: ["markupsafe==1.0:target"]
        targets: aarch64/sve*
        checks: [{name: one, run: "true"}, {name: two, run: "true"}]
    """)
    assert run.status == 3
    for stream in (run.stdout, run.stderr):
        assert stream.count("`markupsafe==1.0` has no wheel for aarch64 and Python 3.13") == 1, run
    assert "does not build: ImportError: cannot import name 'Feature'" in run.stdout.splitlines()[1]


def test_a_package_that_does_not_exist_is_the_scenarios_mistake(lab):
    run = lab.run("packages: libnothing-of-the-kind\ntargets: x86_64\nbuild: 'true'")
    assert (run.status, run.builds()) == (2, [])
    assert "libnothing-of-the-kind" in run.stderr


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("keys", "compiler"), [("image: debian-12", "Debian 12"), ("build_mode: emulated", "Debian 14")]
)
def test_the_other_image_and_the_emulated_toolchain(lab, keys, compiler):
    lab.copy("tiny")
    run = lab.run(f"""
        {keys}
        sources: {{tiny: {{path: tiny}}}}
        targets: [sve256, sve1024]
        build: $CC --version; echo "on $(gcc -dumpmachine)"; $CC -g -o tiny $SRC/tiny/tiny.c
        checks: [{{name: sum, run: ./tiny sum}}, {{name: crash, run: ./tiny crash}}]
    """)
    assert [check["outcome"] for check in run.checks("sum")] == ["failed", "passed"], run
    assert compiler in run.log(run.build())
    assert ("on aarch64" in run.log(run.build())) == ("emulated" in keys)
    assert "store_through" in run.checks("crash")[0]["backtrace"]


SANITIZED = """
    sources: {s: {path: s}}
    targets: [x86_64, aarch64]
    env: {ASAN_OPTIONS: detect_leaks=1, CC: "%s"}
    build: $CC -g -fsanitize=address $SRC/s/fill.c && ./a.out
    checks: [{name: inside, run: ./a.out}, {name: outside, run: ./a.out one-more}]
"""
FILL = "#include <stdlib.h>\nint main(int n) { volatile char *p = malloc(2); p[n] = 1; free((char *)p); }\n"


@pytest.mark.parametrize("compiler", ["$CC", pytest.param("clang", marks=pytest.mark.heavy)])
def test_the_address_sanitizer_works_on_every_target(lab, compiler):
    lab.write("s/fill.c", FILL.replace("int n", "int n, char **words"))
    run = lab.run(SANITIZED % compiler)
    assert [check["outcome"] for check in run.checks()] == ["passed", "passed", "failed", "failed"], run
    assert all("heap-buffer-overflow" in check["reason"] for check in run.checks("outside"))
    assert [bool(check["notes"]) for check in run.checks("inside")] == [False, True]
    assert "Leaks were not looked for" in run.stdout


def test_a_sanitizer_that_emulation_defeats_is_not_the_softwares_fault(lab):
    run = lab.run("""
        targets: aarch64
        matrix: {KIND: [thread, leak]}
        build: echo 'int main(void) {}' | $CC -xc -fsanitize=$KIND -
        checks: {name: a, run: env -i ./a.out}
    """)
    assert (run.status, [check["outcome"] for check in run.checks()]) == (3, ["error", "error"]), run
    assert "this sanitizer can't run under QEMU" in run.stdout


def test_a_cell_runs_once_only_if_the_change_alters_nothing_that_it_can_see(lab):
    for folder, word in (("old", "same"), ("copy", "same"), ("new", "other")):
        lab.write(f"{folder}/word", word)

    def run(folder):
        done = lab.run(f"""
            sources: {{s: {{path: old}}}}
            change: {{sources: {{s: {{path: {folder}}}}}}}
            targets: x86_64
            builds: {{unaffected: {{steps: "true"}}}}
            checks: {{name: reads, run: date +%N; grep same $SRC/s/word}}
        """)
        return done.check(side="patched")["verdict"], len({done.log(check) for check in done.checks()})

    assert run("copy") == ("unchanged", 1)
    assert run("new") == ("regressed", 2)
