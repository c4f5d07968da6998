"""`lab bisect --over flags` and `--over files`, on faults that real compilers bring out."""

import math

import pytest

ALIASING = """
    __attribute__((noinline)) static int store(int *i, float *f) { *i = 1; *f = 0; return *i; }
    int harmless(void) { return 1; }
    int punned(void) { int x; int *volatile p = &x; return store(p, (float *)p); }
    int caller(void) { return punned() + harmless() - 1; }
"""
FUSED = """
    double square(double x) { return x * x; }
    double residual(double a, double b, double c) { return a * b - c; }
"""
RESIDUAL = """
    #include <stdio.h>
    double residual(double, double, double);
    int main(void) { double r = residual(0.1, 10, 1); printf("error %g\\n", r); return r != 0; }
"""
LEVELS = """
sources: {p: {path: p}}
targets: [x86_64]
matrix: {OPT: [O1, O2]}
build: ['for f in $SRC/p/*.c; do $CC -$OPT -c $f; done; $CC *.o -o t']
checks: [{name: t, run: ./t}]
"""


def aliasing(lab):
    lab.write("p/pun.c", ALIASING)
    lab.write("p/main.c", "int caller(void); int main(void) { return caller(); }\n")
    lab.write("p/other.c", "int other(void) { return 0; }\n")


def test_the_flag_then_the_file_and_function(lab, bisect):
    aliasing(lab)
    run = lab.run(LEVELS)
    flags = bisect(lab, run)
    assert (flags.status, flags.json["over"], flags.culprits) == (0, "flags", ["-fstrict-aliasing"]), flags
    options = int(flags.stdout.split()[1])
    assert options > 30 and flags.json["builds"] <= math.ceil(math.log2(options)) + 4

    assert "Compiler: " in flags.stdout and "could not be searched" not in flags.stdout

    files = bisect(lab, run, "--over", "files")
    assert [(one["name"], one["functions"]) for one in files.json["culprits"]] == [("pun.c", ["punned"])], (
        files
    )
    replay = lab(*files.stdout.partition("Replay: lab ")[2].splitlines()[0].split(), "--out", "again")
    assert replay.check()["outcome"] == "failed"


@pytest.mark.parametrize("mode", ["cross", "hybrid"])
def test_what_differs_from_x86_64_is_contraction(lab, bisect, mode):
    """-O1 passes too, and would have led to -fexpensive-optimizations."""
    lab.write("p/fused.c", FUSED)
    lab.write("p/main.c", RESIDUAL.replace("r != 0", "0"))
    run = lab.run(f"""
        sources: {{p: {{path: p}}}}
        targets: [x86_64, aarch64]
        matrix: {{OPT: [O1, O2]}}
        build_mode: {mode}
        build: [$CC -$OPT $SRC/p/*.c -o t]
        checks: [{{name: t, compare: {{run: ./t, against: {{target: x86_64}}}}}}]
    """)
    assert (done := bisect(lab, run)).culprits == ["-ffp-contract=fast"], done
    done = bisect(lab, run, "--over", "files")
    assert [(one["name"], one["functions"]) for one in done.json["culprits"]] == [
        ("fused.c", ["residual"])
    ], done


def test_two_flags_and_two_files_that_are_needed_together_in_a_temporary_folder(lab, bisect):
    for name in "abc":
        value = "defined ONE && defined TWO" if name != "b" else "0"
        lab.write(f"p/{name}.c", f"#if {value}\nint {name} = 1;\n#else\nint {name};\n#endif\n")
    lab.write("p/main.c", "extern int a, c; int main(void) { return a && c; }\n")
    run = lab.run("""
        sources: {p: {path: p}}
        targets: [x86_64]
        change: {env: {CFLAGS: -DONE -Wall -DOTHER -DTWO}}
        build: |
          cd $(mktemp -d)
          for f in $SRC/p/*.c; do $CC $CFLAGS -DBUILT="$(date) & so on" -c $f -o $PWD/${f##*/}.o; done
          $CC *.o -o $BUILD/t
        checks: [{name: t, run: ./t}]
    """)
    assert (done := bisect(lab, run)).culprits == ["-DONE", "-DTWO"], done
    done = bisect(lab, run, "--over", "files")
    assert done.culprits == ["a.c", "c.c"] and "No function is named" in done.stdout, done


def test_a_command_that_never_repeats_is_named_and_nothing_is_blamed(lab, bisect):
    aliasing(lab)
    run = lab.run(LEVELS.replace("-c $f", "-DSEED=$SRANDOM -c $f"))
    for over in ("flags", "files"):
        done = bisect(lab, run, "--over", over)
        assert (done.status, done.culprits) == (1, []), done
        assert "pun.c change from one build to the next" in done.stdout


def test_a_hidden_function_is_blamed_and_not_the_caller_that_inlines_it(lab, bisect):
    lab.write("p/f.c", "int inner(void) { return WRONG; }\nint outer(void) { return inner(); }\n")
    lab.write("p/main.c", "int outer(void); int main(void) { return outer(); }\n")
    levels = LEVELS.replace("[O1, O2]", "[DWRONG=0, DWRONG=1]")
    done = bisect(lab, lab.run(levels.replace("-c $f", "-O2 -fvisibility=hidden -c $f")), "--over", "files")
    assert [(one["name"], one["functions"]) for one in done.json["culprits"]] == [("f.c", ["inner"])], done


def test_a_build_that_one_warning_breaks(lab, bisect):
    lab.write("p/main.c", "int main(void) { return 0; }\n")
    lab.write("p/unused.c", "void f(void) { int unused; }\n")
    scenario = LEVELS.replace("[O1, O2]", "[O1, Wall -Wshadow -Werror]")
    run = lab.run(scenario)
    assert (done := bisect(lab, run)).culprits == ["-Wall", "-Werror"], done
    assert (done := bisect(lab, run, "--over", "files")).culprits == ["unused.c"], done
    assert done.json["culprits"][0]["functions"] == []


def test_the_function_that_fails_a_test_within_the_build(lab, bisect):
    aliasing(lab)
    done = bisect(lab, lab.run(LEVELS.replace("-o t'", "-o t; ./t'")), "--over", "files")
    assert [(one["name"], one["functions"]) for one in done.json["culprits"]] == [("pun.c", ["punned"])], done


def test_no_flag_or_file_is_blamed_for_what_the_build_does_besides(lab, bisect):
    lab.write("p/main.c", "int main(void) { return 0; }\n")
    run = lab.run(LEVELS.replace("-o t'", "-o t; touch $OPT'").replace("./t", "./t && test -e O1"))
    for over in ("flags", "files"):
        done = bisect(lab, run, "--over", over)
        assert (done.status, done.culprits) == (1, []) and "don't make the difference" in done.stdout, done
    done = bisect(lab, run, "--good=-O0")
    assert done.status == 1 and "The good end, -O0, does not pass" in done.stdout, done
    assert bisect(lab, run, "--over", "flags", "--good", "fast").status == 2


@pytest.mark.parametrize("good", ["clang", "gcc-12"])
def test_the_file_that_two_compilers_disagree_on(lab, bisect, good):
    lab.write("p/new.cc", "int is_new() { return __GNUC__ > 12; }\nint is_old() { return 0; }\n")
    lab.write("p/main.cc", "int is_new(), is_old(); int main() { return is_new() + is_old(); }\n")
    lab.write(
        "p/CMakeLists.txt",
        "project(p CXX)\nadd_library(new new.cc)\nadd_executable(t main.cc)\ntarget_link_libraries(t new)\n",
    )
    run = lab.run(f"""
        sources: {{p: {{path: p}}}}
        targets: [x86_64]
        compiler: [{good}, gcc-14]
        build: [cmake -S $SRC/p -B . -G Ninja && ninja]
        checks: [{{name: t, run: ./t}}]
    """)
    done = bisect(lab, run, "--over", "files")
    assert [(one["name"], one["functions"]) for one in done.json["culprits"]] == [("new.cc", ["is_new()"])], (
        done
    )


def test_a_source_and_its_flags_in_a_response_file(lab, bisect):
    lab.write("p/m.c", "int main(void) { char c = -ONE; return c > 0; }\n")
    run = lab.run("""
        sources: {p: {path: p}}
        targets: [x86_64, aarch64]
        build: |
          echo "'-DONE=(2 - 1)' -c $SRC/p/m.c -o m.o" > args; $CC @args; $CC m.o -o m
        checks: [{name: m, run: ./m}]
    """)
    found = bisect(lab, run, "--over", "flags")
    assert (found.status, found.culprits) == (0, ["-funsigned-char"]), found
