import pytest

from tests.projects.changes import cases, run_change, run_folder

ARM = "aarch64/neoverse-n1"
ADD = ".global {0}\n{0}: {1}\n add w0, w0, w{2}\n ret\n"


@pytest.fixture(scope="module")
def watched(run_data):
    return run_data("instruments/kernels/scenario.yaml")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("v16", "`sum_from_v16` reads v16 before it sets it"),
        ("stripped", "`sum_from_v16` reads v16 before it sets it"),
        ("sloppy", "`sum_from_v20` reads v20 before it sets it"),
        ("v0", "`sum_from_v0` reads v0 before it sets it"),
        ("inline", "`inline_from_v0` reads v0 before it sets it"),
        ("d9", "`inline_in_d9` does not restore d9"),
        ("narrow", "`pick_by_x1` reads all of x1, though its argument fills only 32 bits"),
        ("predicate", "`count_active` reads p5 before it sets it"),
        ("d8", "`sum_in_d8` does not restore d8"),
        ("zero", "`zeroes_d10` does not restore d10"),
        ("swap", "`swaps_pair` does not restore d12 and d13"),
        ("lto", "`pick_by_x1` reads all of x1, though its argument fills only 32 bits"),
        ("main", "`main` reads v24 before it sets it"),
        ("x19", "`counts_in_x19` does not restore x19"),
        ("sp", "`leaks_stack` does not restore sp"),
        ("unflushed", "`generated` runs code that was written again with no flush of the instruction cache"),
    ],
)
def test_a_fault_that_passes_by_luck_is_named(watched, name, reason):
    check = watched.check(name)
    assert (check["outcome"], check["reason"][-len(reason) :]) == ("failed", reason)


def test_the_note_names_every_kernel_of_a_check_that_failed(lab):
    code = "int good(int, int), bad(int, int);\nint main(void) { return bad(1, 2) != 1 || !good(1, 2); }\n"
    files = {"t.c": code, "k.S": ADD.format("good", "", 1) + ADD.format("bad", "fmov w9, s20", 9)}
    files["Makefile"] = "t: t.c k.S\n\t$(CC) -o t $^\ncheck: t\n\t./t\n"
    done = run_folder(lab, files, "--instrument", "kernels", target=ARM)
    assert (done.status, "`kernels` watched `bad` and `good`." in done.check()["notes"]) == (1, True), done


def test_correct_code_passes(watched):
    check = watched.check("right")
    assert (check["outcome"], check["instruments"]) == ("passed", ["kernels"]), check["reason"]


def test_a_check_with_no_kernel_says_so(watched):
    check = watched.check("compiled")
    assert (check["outcome"], check["idle_instruments"]) == ("passed", ["kernels"])


def test_a_failure_that_the_junk_does_not_cause_is_not_the_softwares(watched):
    assert watched.check("unrelated")["outcome"] == "error"


def test_an_old_fault_hides_no_new_one_and_each_case_gets_its_own(lab):
    def kernels(*clears):
        names = ("old", "new", "mended")
        return "".join(
            ADD.format(name, "mov w12, 0" * clear, 12) for name, clear in zip(names, clears, strict=True)
        )

    main = 'int main(int n, char **v) { __asm__("mov x12, 0");\n'
    main += "    return (*v[1] == 'o' ? old : *v[1] == 'n' ? new : mended)(0); }"
    project = {
        "t.c": f"int old(int), new(int), mended(int);\n{main}\n",
        "k.S": kernels(0, 1, 0),
        "Makefile": "t: t.c k.S\n\t$(CC) $^ -o $@\ncheck: t\n\t./t old\n\t./t new\n\t./t mended\n",
    }
    done = run_change(lab, project, {"k.S": kernels(0, 0, 1)}, "--instrument", "kernels", target=ARM)
    assert cases(done) == {"./t old": "still-failing", "./t new": "regressed", "./t mended": "fixed"}, done
    assert cases(done, "reason")["./t new"] == "`new` reads x12 before it sets it"


def test_only_a_run_with_no_arm_cpu_is_told_that_nothing_was_watched(lab):
    code = ".global none\nnone:\n#ifdef __aarch64__\nmov w0, 0\n#else\nxor %eax, %eax\n#endif\nret\n"
    project = {"t.c": "int none(void);\nint main(void) { return none(); }\n", "k.S": code}
    project["Makefile"] = "t: t.c k.S\n\t$(CC) $^ -o $@\ncheck: t\n\t./t\n"
    alone = run_folder(lab, project, "--instrument", "kernels")
    assert (alone.status, "it needs an emulated aarch64 CPU" in alone.stdout) == (0, True), alone
    both = run_folder(lab, project, "--instrument", "kernels", "--target", ARM)
    assert (both.status, "tested nothing" in both.stdout, "watched `none`" in both.stdout) == (
        0,
        False,
        True,
    ), both


def test_python_and_numpy_raise_no_alarm(lab):
    lab.write(
        "src/t.py",
        "import ctypes, numpy\nassert (numpy.ones((64, 64)) @ numpy.ones((64, 64))).sum() == 64**3\n",
    )
    scenario = """
        sources: {src: {path: src}}
        pip: [numpy:target]
        checks: [{name: numpy, run: $PYTHON $SRC/src/t.py}]
    """
    check = lab.run(scenario, "--instrument", "kernels", "--target", ARM).check()
    assert (check["outcome"], check["instruments"]) == ("passed", ["kernels"]), check
    assert "gemm" in check["notes"][0]


def test_a_kernel_that_is_only_renamed_keeps_its_old_fault(lab):
    project = {
        "k.S": ".global twice\ntwice:\nfmov d8, 1.0\nret\n",
        "t.c": "void twice(void);\nint main(void) { twice(); }\n",
        "Makefile": "t: t.c k.S\n\t$(CC) -o t $^\ncheck: t\n\t./t\n",
    }
    renamed = {name: text.replace("twice", "doubled") for name, text in project.items()}
    done = run_change(lab, project, renamed, "--instrument", "kernels", target="aarch64/neoverse-n1")
    assert cases(done) == {"./t": "still-failing"}, done


def test_a_branch_to_the_return_address_after_longjmp_is_no_return(lab):
    code = """#include <setjmp.h>
        jmp_buf back;
        void calls(void (*)(void));
        void leave(void) { longjmp(back, 1); }
        __attribute__((noinline)) int guarded(void) { if (setjmp(back)) return 1; calls(leave); return 0; }
        int main(void) { return !guarded(); }"""
    kernel = ".global calls\ncalls: stp x29, x30, [sp, -16]!\n blr x0\n ldp x29, x30, [sp], 16\n ret\n"
    makefile = "t: t.c k.S\n\t$(CC) -O2 $^ -o $@\ncheck: t\n\t./t\n"
    files = {"t.c": code, "k.S": kernel, "Makefile": makefile}
    done = run_folder(lab, files, "--instrument", "kernels", target=ARM)
    assert (done.status, "kernels" in done.check()["instruments"]) == (0, True), done
