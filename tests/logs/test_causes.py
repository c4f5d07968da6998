"""A failure's cause is the software's own message."""

import pytest

from lab.checks.suites.parsing import failure

SCENARIO = """
    sources: {s: {path: s}}
    targets: aarch64/neoverse-n1
    build:
      - $HOSTCC -shared -fPIC $SRC/s/one.c -o libone.so
      - $CC $SRC/s/load.c -o load && cp $SRC/s/CTestTestfile.cmake .
    checks:
      - {name: load, run: ./load}
      - {name: python, run: "python3 -c 'int(\\"x\\")'"}
      - {name: ctest, suite: {format: ctest, run: ctest}}
"""
LOAD = """
    #include <dlfcn.h>
    #include <stdio.h>
    int main(void) { return !dlopen("./libone.so", RTLD_NOW) && printf("error: %s\\n", dlerror()); }
"""


def test_commands_and_ctest_show_their_own_errors(lab):
    lab.write("s/one.c", "int one;")
    lab.write("s/load.c", LOAD)
    judged = "set_tests_properties(sign PROPERTIES PASS_REGULAR_EXPRESSION GOOD)"
    lab.write("s/CTestTestfile.cmake", f'add_test(sign echo "wrong sign: got 253")\n{judged}')
    done = lab.run(SCENARIO)
    assert done.check("python")["reason"].startswith("ValueError: invalid literal"), done
    assert done.check("ctest")["cases"][0]["reason"].startswith("wrong sign: got 253 (Required regular")
    assert done.check("load")["outcome"] == "failed"
    assert "/build/libone.so is there, but it is a library for x86_64" in done.stdout


@pytest.mark.parametrize(
    ("printed", "signal", "reason"),
    [
        ("checking\nsum: expected 3, got 4\nbye", None, "sum: expected 3, got 4 (it ended)"),
        ("all is well", None, "it ended"),
        (
            "t: t.c:3: main: Assertion `a' failed.",
            "SIGABRT",
            "t: t.c:3: main: Assertion `a' failed. (it ended)",
        ),
        ("error: as this test expects", "SIGSEGV", "it ended"),
    ],
)
def test_a_message_counts_only_if_it_can_be_why_the_test_ended(printed, signal, reason):
    assert failure("t", printed, ending="it ended", signal=signal).reason == reason
