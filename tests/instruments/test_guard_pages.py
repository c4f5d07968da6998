import re

import pytest

from lab.targets.cpuinfo import this_machine
from tests.projects.changes import MAKEFILE, cases, run_change, run_folder
from tests.support import diff, need


@pytest.fixture(scope="module")
def guarded(run_data):
    return run_data("instruments/guard/scenario.yaml")


@pytest.mark.parametrize(("access", "line"), [("load", 19), ("store", 26)])
def test_an_overrun_is_caught_at_the_one_vector_length_that_has_it(guarded, access, line):
    assert guarded.check(access, target="aarch64/sve256")["outcome"] == "passed"
    check = guarded.check(access, target="aarch64/sve512")
    assert check["outcome"] == "failed"
    assert check["reason"] == (
        f"64-byte SVE {access}, just past a block of 96 allocated in `make_input`, at `sum.c:{line}`"
    )


@pytest.mark.parametrize("name", ["twins", "right"])
def test_correct_code_passes(guarded, name):
    ran = [check for check in guarded.checks(name) if check["outcome"] != "skipped"]
    assert [(one["outcome"], one["instruments"]) for one in ran] == [("passed", ["guard-pages"])] * 2


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("new", "load, just past a block of 256 allocated in `wrong`, at `heap.cc:20`"),
        ("before", "load, 1 byte before a block of 64"),
        ("huge-alignment", "load, just past a block of 8192"),
        ("padding", "store, 3 bytes past a block of 100"),
        ("blocked", "load, just past a block of 64"),
        ("handled", "load, just past a block of 64"),
    ],
)
def test_a_fault_is_found_although_the_check_hides_its_output_and_status(guarded, how, reason):
    check = guarded.check("wrong", target="x86_64", axes={"HOW": how})
    assert check["outcome"] == "failed"
    assert check["reason"].startswith(reason)


def test_what_only_qemu_reads_is_no_fault(guarded):
    right, wrong = (guarded.check("tails", target="x86_64/v3", axes={"COUNT": n}) for n in "89")
    assert (right["outcome"], right["instruments"]) == ("passed", ["guard-pages"])
    assert wrong["reason"].startswith("32-byte AVX load, just past a block of 32")


def test_no_operand_that_fits_on_a_real_cpu_is_a_fault_under_qemu(lab):
    need("avx2" in this_machine().features, "a CPU with AVX2")
    lab.copy("instruments/guard", "src")
    done = lab.run("""
        sources: {src: {path: src}}
        targets: [x86_64/v3]
        build: [$CC -o operands $SRC/src/operands.c, ./operands measure > sizes]
        checks: [{name: operands, run: ./operands < sizes, instrument: guard-pages}]
    """)
    assert (done.status, done.check()["instruments"]) == (0, ["guard-pages"]), done


def test_what_went_unguarded_is_said(guarded):
    many, static, off = (guarded.check(name, target="x86_64") for name in ("many", "static", "off"))
    assert {many["outcome"], static["outcome"], off["outcome"]} == {"passed"}
    count = re.fullmatch(r"About ([\d,]+) heap blocks went unguarded.*", many["notes"][0])[1]
    assert 50_000 <= int(count.replace(",", "")) < 150_000
    assert (static["instruments"], static["idle_instruments"], off["instruments"]) == (
        [],
        ["guard-pages"],
        [],
    )
    assert "`guard-pages` tested nothing in 1 check." in guarded.stdout


def test_a_change_is_judged_by_its_faults_and_replayed(lab):
    old = "#include <stdlib.h>\nint main(int n, char **words) {\n    volatile char *p = malloc(32);\n"
    old += "    if (*words[1] == 'k') p[32];\n    if (*words[1] == 'f') p[33];\n"
    old += "    if (*words[1] == 'r') p[31];\n}\n"
    new = "\n\n" + old.replace("p[33]", "p[30]").replace("p[31]", "p[34]")
    lab.write("src/t.c", old)
    lab.write("change.patch", diff("t.c", old, new))
    scenario = """
        sources: {src: {path: src}}
        targets: [x86_64]
        build: [$CC -g -o t $SRC/src/t.c]
        checks: [{name: t, run: ./t $HOW, matrix: {HOW: [known, fixed, regressed]}}]
    """
    done = lab.run(scenario, "--patch", "change.patch", "--instrument", "guard-pages")
    assert [one["verdict"] for one in done.checks(side="patched")] == ["still-failing", "fixed", "regressed"]
    again = lab("repro", done.folder, "--set", "HOW=regressed", "--side", "patched")
    assert "Reproduced: it failed in the same way" in again.stdout


def test_numpy_passes_and_an_overrun_of_its_array_fails_its_case(lab):
    lab.write(
        "src/test_arrays.py",
        """
        import numpy as np

        def test_right():
            for size in range(1, 70):
                a = np.arange(size * size, dtype=np.float32).reshape(size, size)
                assert np.isfinite(np.sin(a @ a).sum()) and np.sort(a[0])[-1] == a[0].max()

        def test_overrun():
            np.lib.stride_tricks.as_strided(np.ones(1000), (1001,)).sum()

        def test_afterwards():
            assert np.ones(3).sum() == 3
        """,
    )
    done = lab.run("""
        pip: ["numpy:target", "pytest:target"]
        sources: {src: {path: src}}
        targets: [x86_64, aarch64/sve256]
        checks: [{name: arrays, pytest: $SRC/src, instrument: guard-pages}]
    """)
    for check in done.checks():
        failed = [case for case in check["cases"] if case["outcome"] != "passed"]
        assert [case["name"].rpartition("::")[2] for case in failed] == ["test_overrun"], done
        assert "past a block of 8000" in failed[0]["reason"]


def test_a_load_that_ends_in_a_blocks_padding_is_caught(lab):
    code = """#include <arm_neon.h>
        #include <stdint.h>
        #include <stdlib.h>
        int main(int count, char **words) {
            float *volatile values = calloc(7, sizeof(float));
            if (count > 1) return ((volatile char *)(((uintptr_t)values + 15) & -16))[27];
            return vaddvq_f32(vld1q_f32(values + 4)) == 1;
        }"""
    lab.write("src/t.c", code)
    scenario = """
        sources: {src: {path: src}}
        build: [$CC -g -O1 $SRC/src/t.c -o t]
        checks: [{name: tail, run: ./t}, {name: aligned, run: ./t aligned}]
    """
    done = lab.run(scenario, "--instrument", "guard-pages", "--target", "aarch64/neoverse-n1")
    assert done.check("tail")["reason"].startswith("16-byte NEON load, just past a block of 28"), done
    aligned = done.check("aligned")
    assert aligned["outcome"] == "passed" and "- The tests need aligned blocks" in done.stdout


def test_an_old_fault_that_ends_a_makefiles_loop_hides_no_later_test(lab):
    code = "#include <stdlib.h>\nint main(void) { return ((volatile char *)calloc(16, 1))[%d] & 0; }\n"
    project = {"a.c": code % 16, "b.c": code % 0}
    project["Makefile"] = "all: a b\ncheck: all\n\tfor t in a b; do ./$$t || exit 1; done\n"
    done = run_change(lab, project, {"b.c": code % 17}, "--instrument", "guard-pages")
    assert cases(done) == {"./a": "still-failing", "./b": "regressed"}, done


@pytest.mark.parametrize("target", ["x86_64", "aarch64/neoverse-n1"])
def test_a_read_of_one_element_too_many_is_caught_in_the_padding(lab, target):
    code = "#include <stdlib.h>\nint main(void) { return ((volatile int *)calloc(5, 4))[%d] & 0; }\n"
    project, after = {"t.c": code % 4, "Makefile": MAKEFILE}, {"t.c": code % 5}
    done = run_change(lab, project, after, "--instrument", "guard-pages", target=target)
    assert cases(done) == {"./t": "regressed"}, done


def test_a_test_that_needs_alignment_hides_no_later_load_of_padding(lab):
    start = "#include <stdlib.h>\nint main(void) { char *volatile block = calloc(7, 1); return %s; }\n"
    project = {"a.c": start % "(size_t)block % 16", "b.c": start % "((volatile char *)block)[7] & 0"}
    project["Makefile"] = "all: a b\ncheck: all\n\t./a\n\t./b\n"
    done = run_folder(lab, project, "--instrument", "guard-pages")
    assert cases(done, "outcome") == {"./a": "passed", "./b": "failed"}, done
