"""`lab bisect` follows every kind of check, and a run that had no scenario."""

import pytest

from tests.recipes import tally
from tests.support import commit_all, diff, git

GAP = "//\n" * 7
# For each check, the one line that breaks it: as it was, and as patched.
LINES = {
    "ulp": (
        "float root(float x) { return sqrtf(x); }",
        "float root(float x) { return sqrtf(x) * 1.00001f; }",
    ),
    "compare": ("double value = 1.5;", "double value = 1.6;"),
    "binary": ("void wanted(void) {}", "void unwanted(void) {}"),
    "memory": ("long bytes = 1 << 10;", "long bytes = 1 << 26;"),
    "timing": ("int delay = 1;", "int delay = 9;"),
    "expect_isa": ('void vector(void) { asm("vpaddd %ymm0, %ymm0, %ymm0"); }', "void vector(void) {}"),
    "pytest": ("int answer = 42;", "int answer = 41;"),
}
MAIN = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    extern double value; extern long bytes; extern int delay; void vector(void);
    int main(int count, char **words) {
        if (count == 1) printf("%g\\n", value);
        else if (*words[1] == 'm') memset(malloc(bytes), 1, bytes);
        else if (*words[1] == 't') printf("took %d ms\\n", delay);
        else vector();
    }
"""
SCENARIO = """
sources: {p: {path: p}}
targets: [x86_64]
build: ['$CC -shared -fPIC $SRC/p/f.c -o libf.so -lm', '$CC $SRC/p/main.c $SRC/p/f.c -o t -lm']
checks:
  - {name: ulp, ulp: {library: libf.so, function: root, reference: sqrt, type: f32, max: 1, samples: 200}}
  - {name: compare, compare: {run: ./t, against: {side: base}}}
  - {name: binary, binary: {file: libf.so, symbols: {required: wanted}}}
  - {name: memory, memory: {run: ./t m, max_rss: 50M}}
  - {name: timing, timing: {run: ./t t, against: {side: base}, max_ratio: 2, inner_time: 'took (.*)'}}
  - {name: expect_isa, run: ./t v, expect_isa: avx2}
  - {name: pytest, pytest: $SRC/p/test_f.py}
"""
TEST = """
    import ctypes, os
    def test_nothing(): pass
    def test_answer():
        assert ctypes.c_int.in_dll(ctypes.CDLL(os.environ["BUILD"] + "/libf.so"), "answer").value == 42
"""


@pytest.fixture(scope="module")
def broken(make_lab):
    lab = make_lab()
    before, after = (
        f"\n{GAP}".join(side) + "\n#include <stddef.h>\n" for side in zip(*LINES.values(), strict=True)
    )
    before, after = (f"float sqrtf(float);\n{text}" for text in (before, after))
    for name, text in {"f.c": before, "main.c": MAIN, "test_f.py": TEST}.items():
        lab.write(f"p/{name}", text)
    lab.write("change.patch", diff("f.c", before, after))
    return lab, lab.run(SCENARIO, "--patch", "change.patch")


@pytest.mark.parametrize("kind", LINES)
def test_each_kind_of_check_leads_to_its_own_hunk(broken, bisect, kind):
    lab, run = broken
    done = bisect(lab, run, "--check", kind, out=kind)
    assert done.culprits == [f"f.c:{2 + 8 * [*LINES].index(kind)}"], (done, run)


@pytest.mark.parametrize("instrument", ["address", "guard-pages"])
def test_a_fault_that_only_an_instrument_sees(lab, bisect, instrument):
    lab.write("p/f.c", "int last(volatile char *p) { return p[SIZE - 1]; }\n")
    main = "void *malloc(unsigned long), free(void *); int last(char *);\n"
    lab.write("p/main.c", main + "int main(void) { char *p = malloc(32); last(p); free(p); }\n")
    scenario = """
        sources: {p: {path: p}}
        targets: [x86_64]
        matrix: {FLAGS: [-DSIZE=32, -DSIZE=33 -Wall]}
        build: [$CC $FLAGS $SRC/p/*.c -o t]
        checks: [{name: t, run: ./t}]
    """
    run = lab.run(scenario, "--instrument", instrument)
    assert (done := bisect(lab, run)).culprits == ["-DSIZE=33"], (done, run)
    assert (done := bisect(lab, run, "--over", "files")).culprits == ["f.c"], done


def test_a_race_that_one_flag_brings(lab, bisect):
    code = "#include <pthread.h>\nKIND int hits;\nvoid *work(void *none) { hits++; return 0; }\n"
    code += "int main(void) { pthread_t t; pthread_create(&t, 0, work, 0); work(0); pthread_join(t, 0); }\n"
    lab.write("p/t.c", code)
    scenario = """
        sources: {p: {path: p}}
        targets: [x86_64]
        env: {LAB_CPU_FLAGS: -march=x86-64}  # The wrapper adds this after the sanitizer's flags.
        matrix: {FLAGS: [-DKIND=_Atomic, -DKIND=volatile -Wall]}
        build: [$CC $FLAGS $SRC/p/t.c -o t]
        checks: [{name: t, run: ./t}]
    """
    run = lab.run(scenario, "--instrument", "thread")
    assert (done := bisect(lab, run)).culprits == ["-DKIND=volatile"], (done, run)


def test_a_folder_against_its_base(lab, bisect):
    def commit(subject, value, other):
        lab.write("p/t.c", f"int other = {other};\n{GAP}int main(void) {{ return {value}; }}\n")
        return commit_all(lab.folder / "p", subject)

    lab.write("p/Makefile", "t: t.c\ncheck: t\n\t./t\n")
    commit("start", 0, 0)
    git(lab.folder / "p", "tag", "v1")
    commit("before", 0, 1)
    culprit = commit("break", "sizeof(long double) * ((char)-1 > 0)", 2)
    commit("after", "sizeof(long double) * ((char)-1 > 0)", 3)
    run = lab.run("p", "--base", "v1", "--target", "x86_64", "--target", "aarch64/neoverse-n1")
    done = bisect(lab, run)
    assert (done.json["over"], done.culprits) == ("commits", [culprit]), (done, run)
    assert (done := bisect(lab, run, "--over", "hunks")).culprits == ["t.c:9"], done
    assert (done := bisect(lab, run, "--over", "flags")).culprits == ["-funsigned-char"], done


def test_an_easyconfig_whose_test_fails_on_aarch64(lab, bisect):
    tally.keep_source(lab)
    run = lab.run(lab.write("tally-1.0.eb", tally.easyconfig()).name, "--target", "aarch64/neoverse-n1")
    assert (done := bisect(lab, run)).culprits == ["-funsigned-char"], (done, run)
