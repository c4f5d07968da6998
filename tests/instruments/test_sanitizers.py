import shutil

import pytest

from tests.projects.changes import CMAKE, MAKEFILE, cases, run_change, run_folder
from tests.support import diff

OVERRUN = "AddressSanitizer: heap-buffer-overflow in element at faults.c:7"
OVERFLOW = "faults.c:12"


def assert_found(done, target):
    right, overrun, overflow = (done.check(name, target=target) for name in ("right", "overrun", "overflow"))
    assert (right["outcome"], right["instruments"]) == ("passed", ["address", "undefined"]), done
    assert (overrun["outcome"], overrun["reason"]) == ("failed", OVERRUN)
    assert "READ of size 4" in overrun["excerpt"]
    assert overflow["outcome"] == "failed"
    assert OVERFLOW in overflow["reason"] and "signed integer overflow" in overflow["reason"]
    return overrun["signature"], overflow["signature"]


@pytest.fixture(scope="module")
def native(run_data):
    return run_data("instruments/sanitizers/scenario.yaml", "--target", "x86_64")


def test_faults_that_pass_the_ordinary_build_fail(native):
    assert len(set(assert_found(native, "x86_64"))) == 2


def test_each_case_gets_its_own_fault(native):
    cases = {case["name"]: case for case in native.check("cases")["cases"]}
    assert (cases["right"]["outcome"], cases["overrun"]["reason"]) == ("passed", OVERRUN)
    assert OVERFLOW in cases["overflow"]["reason"]


def test_a_library_is_watched_in_a_program_that_lacks_the_sanitizer(native):
    assert native.check("python")["reason"] == OVERRUN


@pytest.mark.parametrize(
    ("target", "compiler"),
    [("aarch64/sve256", "$CC"), ("x86_64/v2", "$CC"), ("x86_64", "clang"), ("aarch64/neoverse-n1", "clang")],
)
def test_a_fault_has_one_signature_everywhere(native, lab, target, compiler):
    scenario = lab.copy("instruments/sanitizers") / "scenario.yaml"
    scenario.write_text(f"{scenario.read_text()}env: {{CC: {compiler}}}\n")
    done = lab.run(scenario, "--target", target, "--check", "right", "--check", "over*", "--check", "python")
    if target == "x86_64":
        assert done.check("python")["reason"].startswith(OVERRUN.partition(" at ")[0]), done
        assert done.check("python")["instruments"] == ["address", "undefined"]
    assert assert_found(done, target) == assert_found(native, "x86_64")


def test_a_fault_in_the_tests_of_a_targets_own_build_counts(lab):
    lab.copy("instruments/sanitizers", "src")
    scenario = """
        sources: {src: {path: src}}
        targets: [x86_64]
        build_per: target
        build: [$CC -o faults $SRC/src/faults.c, ./faults overrun]
        checks: [{name: installed, run: test -e faults}]
    """
    assert lab.run(scenario, "--instrument", "address").check()["reason"] == OVERRUN


def test_a_report_counts_although_the_ordinary_build_prints_it_too(lab):
    lab.copy("instruments/sanitizers", "src")
    scenario = """
        sources: {src: {path: src}}
        targets: [x86_64]
        build: [$CC -fsanitize=undefined -o faults $SRC/src/faults.c]
        checks: [{name: overflow, run: ./faults overflow}]
    """
    assert OVERFLOW in lab.run(scenario, "--instrument", "undefined").check()["reason"]


def test_trouble_with_an_instrument_is_the_labs(lab):
    lab.copy("instruments/sanitizers", "src")
    scenario = """
        sources: {src: {path: src}}
        targets: [x86_64]
        build: [$CC -static -o faults $SRC/src/faults.c]
        checks: [{name: right, run: ./faults right}]
    """
    done = lab.run(scenario, "--instrument", "address")
    assert (done.status, done.check()["outcome"]) == (3, "error")
    assert "`address` could not run: its build" in done.check()["reason"]


def test_an_old_fault_hides_no_new_one(lab):
    old = (
        "#include <stdlib.h>\nint main(int n, char **v) {\n    volatile int *p = malloc(16);\n    p[3 + n];\n"
    )
    ending = "    p[%d + n];\n    return free((void *)p), 0;\n}\n"
    options = ("--instrument", "address", "--fail-on", "regression")
    done = run_change(
        lab, {"t.c": old + ending % 2, "Makefile": MAKEFILE}, {"t.c": old + ending % 5}, *options
    )
    assert (done.status, "t.c:5" in done.stdout) == (1, True), done


SHARED_HELPERS = {
    "copy": """#include <stdlib.h>
        #include <string.h>
        static char from[99];
        void old(int n) { char *p = malloc(8); free(memcpy(p, from, 8 + n)); }
        void new(int n) { char *p = malloc(8); free(memcpy(p, from, 8 + n * FAULT)); }
        int main(int n, char **v) { old(n), new(n); }""",
    "load": """#include <stdlib.h>
        int get(int *p, int i) { return p[i]; }
        void old(void) { int *p = calloc(3, 4); get(p, 3), free(p); }
        void new(void) { int *p = calloc(5, 4); get(p, 4 + FAULT), free(p); }
        int main(void) { old(), new(); }""",
    "allocator": """#include <stdlib.h>
        int *ints(int n) { return calloc(n, 4); }
        void fill(int *p, int n) { while (n--) p[n] = 1; free(p); }
        void old(void) { fill(ints(3), 4); }
        void new(void) { fill(ints(3), 3 + FAULT); }
        int main(void) { old(), new(); }""",
    "global": """int old[3], new[5];
        int get(int *p, int i) { return p[i]; }
        int main(void) { get(old, 3), get(new, 4 + FAULT); }""",
    "stack": """int get(int *p, int i) { return p[i]; }
        void old(void) { int a[3] = {0}; get(a, 3); }
        void new(void) { int a[5] = {0}; get(a, 4 + FAULT); }
        int main(void) { old(), new(); }""",
    "leak": """#include <stdlib.h>
        void *volatile last;
        void get(int size) { last = malloc(size); }
        void old(void) { get(99); }
        void new(void) { get(9); if (!FAULT) free(last); }
        int main(void) { old(), new(), get(1); }""",
    "race": """#include <pthread.h>
        int old, new;
        void bump(int *p) { ++*p; }
        void *work(void *first) { bump(&old); if (first || FAULT) bump(&new); return 0; }
        int main(void) {
            pthread_t a, b;
            pthread_create(&a, 0, work, &a), pthread_create(&b, 0, work, 0);
            pthread_join(a, 0), pthread_join(b, 0);
        }""",
}


@pytest.mark.parametrize("kind", SHARED_HELPERS)
@pytest.mark.parametrize(("fault", "status"), [("1", 1), ("(0)", 0)])
def test_an_old_fault_hides_no_new_one_in_the_same_helper(lab, kind, fault, status):
    instrument = "thread" if kind == "race" else "address"
    old, new = (f"#define FAULT {one}\n{SHARED_HELPERS[kind]}\n" for one in ("0", fault))
    options = ("--instrument", instrument, "--fail-on", "regression")
    done = run_change(lab, {"t.c": old, "Makefile": MAKEFILE}, {"t.c": f"\n{new}"}, *options)
    assert done.status == status, done


def test_an_old_fault_stays_old_when_its_function_is_renamed(lab):
    old = "#include <stdlib.h>\nint get(int *p) {\n  return p[3];\n}\nint main(void) {\n"
    old += "  int *p = calloc(3, 4);\n  get(p);\n  free(p);\n}\n"
    options = ("--instrument", "address", "--fail-on", "regression")
    done = run_change(lab, {"t.c": old, "Makefile": MAKEFILE}, {"t.c": old.replace("get", "fetch")}, *options)
    assert (done.status, "still fails" in done.stdout) == (0, True), done


LOOKUP = "int table[4];\nint get(int i) {\n  return table[i];\n}\n"
CALLER = "int get(int);\nint main(int n, char **v) { return get(3 + n), 0; }\n"


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ({"a.c": LOOKUP.replace("table", "weights")}, 0),
        ({"a.c": "int other;\n", "b.c": LOOKUP}, 0),
        ({"a.c": "int at(int *p) { return *p; }\n" + LOOKUP.replace("table[i]", "at(table + i)")}, 0),
        (
            {
                "a.c": LOOKUP.replace("[4];\n", "[5];\n").replace(
                    "{\n", "{\n  ((volatile int *)table)[i + 2];\n"
                )
            },
            1,
        ),
    ],
)
def test_an_old_fault_stays_old_when_its_code_is_rearranged(lab, after, status):
    makefile = "t: $(wildcard *.c)\n\t$(CC) -o t $^\ncheck: t\n\t./t\n"
    options = ("--instrument", "address", "--fail-on", "regression")
    done = run_change(lab, {"a.c": LOOKUP, "t.c": CALLER, "Makefile": makefile}, after, *options)
    assert done.status == status, done


def _program(*lines):
    return "\n".join(["#include <stdlib.h>\nint main(void) {\nvolatile char *p = malloc(1);", *lines, "}\n"])


OLD, FREED = "p[1];", "free((void *)p);"
BEFORE = {"a.c": _program(OLD, FREED), "b.c": _program(OLD, FREED), "c.c": _program(FREED)}
AFTER = {"b.c": _program(OLD, FREED, "p[0];"), "c.c": _program(FREED, "p[0];")}


@pytest.mark.parametrize(
    "project",
    [
        {"Makefile": "all: a b c\ncheck: all\n\t./a\n\t./b\n\t./c\n"},
        {
            "meson.build": "project('p', 'c')\nforeach t : ['a', 'b', 'c']\n"
            "test(t, executable(t, t + '.c'))\nendforeach\n"
        },
        {"Makefile": "all: a b c\ncheck: all\n\ts=0; for t in a b c; do ./$$t || s=1; done; exit $$s\n"},
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\n"
            "foreach(t a b c)\nadd_executable(${t} ${t}.c)\nadd_test(${t} ${t})\nendforeach()\n"
        },
    ],
)
def test_a_new_fault_after_an_old_one_is_shown_with_its_case(lab, project):
    done = run_change(lab, BEFORE | project, AFTER, "--instrument", "address")
    assert [verdict for _, verdict in sorted(cases(done).items())] == [
        "still-failing",
        "failing-differently",
        "regressed",
    ], done
    assert "use-after-free in main at b.c:6" in sorted(cases(done, "reason").items())[1][1]
    assert "`tests`" not in done.stdout


def test_a_new_fault_that_no_case_is_known_to_have_is_shown_too(lab):
    script = "#!/bin/sh\n./a || exit\n./b\n"
    project = {"Makefile": "all: a b c\ncheck: all\n\t./c\n\t./both\n", "both": script}
    done = run_change(lab, BEFORE | project, AFTER, "--instrument", "address")
    assert cases(done) == {"./c": "regressed", "./both": "still-failing"}, done
    assert "use-after-free in main at b.c:6" in done.stdout, done
    alone = run_folder(lab, {}, "--instrument", "address")
    assert "`tests` fails" in alone.stdout and "overflow in main at b.c:4" in alone.stdout, alone


def test_a_case_whose_output_goes_to_a_file_has_its_fault(lab):
    project = {"Makefile": "all: c\ncheck: c\n\t./c > log 2>&1\n"}
    done = run_change(lab, BEFORE | project, AFTER, "--instrument", "address")
    assert list(cases(done).values()) == ["regressed"], done


@pytest.mark.parametrize("instrument", ["address", "guard-pages"])
def test_a_case_is_replayed_past_the_fault_of_an_earlier_one(lab, instrument):
    project = {name: _program("p[16];", FREED) for name in ("a.c", "b.c")}
    project["Makefile"] = "all: a b\ncheck: all\n\t./a\n\t./b\n"
    done = run_folder(lab, project, "--instrument", instrument)
    again = lab("repro", done.folder, "--case", "./b", "--out", "again")
    assert "Reproduced" in again.stdout and "`tests: ./b` fails" in again.stdout, again


def test_a_case_with_two_faults_is_replayed_as_it_was(lab):
    project = {"Makefile": "all: b\ncheck: b\n\t./b\n"}
    done = run_change(lab, BEFORE | project, AFTER, "--instrument", "address", "--fail-on", "regression")
    again = lab("repro", done.folder, "--side", "patched", "--case", "./b", "--out", "again")
    assert (again.status, "Reproduced" in again.stdout) == (1, True), again
    assert "It also has: AddressSanitizer: heap-use-after-free" in again.stdout


def test_a_leak_that_takes_the_place_of_a_mended_one_is_new(lab):
    code = """#include <stdlib.h>
        void *volatile last;
        void get(void) { last = malloc(8); }
        int main(void) {
          get();
          %s
          get();
          %s
          get();
        }"""
    old, new = code % ("", "free(last);"), code % ("free(last);", "")
    options = ("--instrument", "address", "--fail-on", "regression")
    assert run_change(lab, {"t.c": old, "Makefile": MAKEFILE}, {"t.c": new}, *options).status == 1


GTEST_MAKEFILE = f"LDLIBS = -lgtest -lgtest_main\n{MAKEFILE}"
# Other tests have made the image with these packages.
WITH_GTEST = [f"--package={name}" for name in ("libgtest-dev", "doctest-dev", "libcatch2-dev")]


def test_a_fault_is_not_fixed_by_an_earlier_case_of_its_process(lab):
    start = "#include <gtest/gtest.h>\nint *block = new int[1];\n"
    start += "[[gnu::noipa]] int get() { return block[1]; }\n"
    first, last = "TEST(T, First) { get(); }\n", "TEST(T, Last) { get(); }\n"
    project = {"t.cc": start + last, "Makefile": GTEST_MAKEFILE}
    options = ("--instrument", "address", *WITH_GTEST)
    done = run_change(lab, project, {"t.cc": start + first + last}, *options)
    assert cases(done)["./t.T.Last"] == "unchanged", done
    shutil.rmtree(lab.folder / "p")
    done = run_change(lab, project | {"t.cc": start + first + last}, {"t.cc": start + last}, *options)
    assert cases(done)["./t.T.Last"] == "unknown", done
    assert "Base has this fault in another case" in done.stdout, done
    shutil.rmtree(lab.folder / "p")
    other = "TEST(T, First) { *(volatile int *)&block[-1]; }\n"
    done = run_change(lab, project | {"t.cc": start + other + last}, {"t.cc": start + last}, *options)
    assert cases(done)["./t.T.Last"] == "still-failing", done


def test_a_new_fault_after_an_old_one_of_its_process_has_its_case(lab):
    code = "#include <gtest/gtest.h>\nvolatile int *block = new int[1];\n"
    code += "TEST(T, First) { block[1] = 0; }\nTEST(T, Last) { block[%d] = 0; }\n"
    project = {"t.cc": code % 0, "Makefile": GTEST_MAKEFILE}
    done = run_change(lab, project, {"t.cc": code % 2}, "--instrument", "address", *WITH_GTEST)
    assert [cases(done)[f"./t.T.{name}"] for name in ("First", "Last")] == ["still-failing", "regressed"], (
        done
    )


def test_a_fault_keeps_its_own_function_in_optimised_code(lab):
    code = """#include <stdlib.h>
        #include <string.h>
        #define COPY(name) __attribute__((noinline)) static void name(char *p, int n) { memset(p, 0, n); }
        COPY(first)
        COPY(second)
        int main(int n, char **v) {
            char *volatile p = malloc(8);
            first(p, n), first(p, 2 * n), second(p, n), second(p, 8 + n), free(p);
        }"""
    done = run_folder(lab, {"t.c": code, "Makefile": f"CFLAGS = -O2\n{MAKEFILE}"}, "--instrument", "address")
    assert "overflow in second at t.c:5" in cases(done, "reason")["./t"], done


def test_a_fault_in_a_hot_loop_is_reported_once(lab):
    code = "#include <stdlib.h>\nint main(void) {\n  volatile char *p = malloc(1);\n"
    code += "  for (int i = 0; i < 9999999; i++) p[1];\n  free((void *)p);\n}\n"
    lab.write("p/t.c", code)
    lab.write("p/Makefile", MAKEFILE.encode())
    done = lab.run("p", "--target", "x86_64", "--instrument", "address")
    assert done.status == 1 and "heap-buffer-overflow" in done.stdout and "timed out" not in done.stdout, done


def test_a_crash_counts_only_if_it_fails_a_test(lab):
    code = """#include <signal.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int count, char **words) {
            int status, *volatile *fresh = malloc(8);
            if (count > 1) return *fresh && **fresh;  /* malloc's first block happens to be zeros. */
            if (!fork()) _exit(*(volatile char *)words[0] = *(volatile char *)"" = 1);
            return free((void *)fresh), wait(&status), WTERMSIG(status) != SIGSEGV;
        }"""
    project = {"t.c": code, "Makefile": "all: t\ncheck: t\n\t./t\n\t./t wild\n"}
    both = run_folder(lab, project, "--instrument", "address")
    crash = "killed by SIGSEGV, only in the build for `address`"
    assert cases(both, "reason") == {"./t": None, "./t wild": crash}, both
    alone = run_folder(lab, {"Makefile": "all: t\ncheck: t\n\t./t wild\n"}, "--instrument", "address")
    assert cases(alone, "reason") == {"./t wild": "AddressSanitizer: SEGV in main at t.c:7"}, alone


def test_a_float_that_does_not_fit_its_integer_is_undefined(lab):
    code = "int main(int n, char **v) { volatile int cast = 1e20 * n; return 0; }\n"
    done = run_folder(lab, {"t.c": code, "Makefile": MAKEFILE}, "--instrument", "undefined")
    assert (done.status, "outside the range of representable values" in done.stdout) == (1, True), done


def test_a_new_fault_after_an_old_one_is_quoted(lab):
    code = "int main(int n, char **v) {\n    volatile int x = n == 1 ? 0x7fffffff + n : 0;\n"
    code += "    x = n << %s;\n}\n"
    project = {"t.c": code % "1", "Makefile": "all: t\ncheck: t\n\t./t\n\t./t second\n"}
    done = run_change(lab, project, {"t.c": code % "(n - 1) * 40"}, "--instrument", "undefined")
    assert (done.status, "shift exponent 40" in done.stdout.splitlines()[1]) == (1, True), done


def test_a_report_whose_lines_ctest_numbers_is_no_second_fault(lab):
    test = "#include <gtest/gtest.h>\nint get(int *p) { return p[3]; }\n"
    test += "TEST(A, B) { int *p = new int[3]; get(p); delete[] p; }\n"
    cmake = CMAKE.replace("p C", "p CXX").replace("t.c", "t.cc") + "find_package(GTest REQUIRED)\n"
    cmake += "target_link_libraries(t GTest::gtest_main)\ntarget_compile_options(t PRIVATE -O0)\n"
    done = run_folder(lab, {"CMakeLists.txt": cmake, "t.cc": test}, "--instrument=address", *WITH_GTEST)
    assert ("overflow in get" in done.stdout, "It also has" in done.stdout) == (True, False), done


@pytest.mark.parametrize("hangs", ["base", "patched"])
def test_a_hang_that_keeps_the_sanitizer_from_one_side_decides_nothing_of_a_fault(lab, hangs):
    lab.write("s/t.c", "int a[2];\nint main(int n, char **v) { volatile int x = a[n + 1]; return 0; }\n")
    lab.write("s/CTestTestfile.cmake", 'add_test(old ./t)\nadd_test(waits sh -c "sleep $WAIT")\n')
    waits = {"base": "0", "patched": "0", hangs: "999"}
    lab.write("s/wait", f"{waits['base']}\n")
    lab.write("change.patch", diff("wait", f"{waits['base']}\n", f"{waits['patched']}\n"))
    scenario = """
        sources: {s: {path: s}}
        targets: x86_64
        reruns: 1
        build: $CC $SRC/s/t.c -o t; cp $SRC/s/*.cmake .
        checks: {name: t, timeout: 8s, suite: {format: ctest, run: "WAIT=$(cat $SRC/s/wait) ctest"}}
    """
    done = lab.run(scenario, "--patch", "change.patch", "--instrument", "address")
    assert cases(done, side="patched")["old"] == "unknown", done


@pytest.mark.parametrize("static", ["base", "patched"])
def test_a_sanitizer_that_cannot_run_on_one_side_decides_nothing_of_a_fault(lab, static):
    code = """#include <stdlib.h>
        int main(int n, char **v) { volatile char *p = malloc(1); return n == 2 || p[n] * 0; }"""
    makefile = "LDFLAGS = %s\nall: t\ncheck: t\n\t./t\n\t./t fails\n"
    before, after = (makefile % ("-static" * (side == static)) for side in ("base", "patched"))
    done = run_change(lab, {"t.c": code, "Makefile": before}, {"Makefile": after}, "--instrument=address")
    assert cases(done)["./t"] == "unknown", done


def test_a_change_that_only_a_sanitizers_build_shows_is_not_called_unexercised(lab):
    code = "int main(int n, char **v) {{ volatile int x = ({:8})n << 4; return 0; }}\n"
    project = {"t.c": code.format("int"), "Makefile": f"CFLAGS = -O2\n{MAKEFILE}"}
    assert "was not exercised" in run_change(lab, project, {"t.c": code.format("unsigned")}).stdout
    done = lab.run("p", "--base", "main", "--target", "x86_64", "--instrument", "undefined")
    assert (done.status, "was not exercised" in done.stdout) == (0, False), done
