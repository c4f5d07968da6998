"""Where a program is said to have died."""


def test_a_crash_is_placed_in_the_thread_that_had_it(lab):
    lab.write(
        "src/t.c",
        """#include <pthread.h>
        void *worker(void *nothing) { *(volatile int *)nothing = 1; return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, worker, 0); pthread_join(t, 0); }
        """,
    )
    run = lab.run("""
        sources: {s: {path: src}}
        targets: [x86_64, x86_64/v2, aarch64/neoverse-n1]
        build: $CC -g -pthread -o t $SRC/s/t.c
        checks: {name: threads, run: ./t}
    """)
    assert ["worker" in check["backtrace"].splitlines()[0] for check in run.checks()] == [True] * 3, run


def test_a_backtrace_goes_through_signed_return_addresses(lab):
    lab.write("src/t.c", "#include <stdlib.h>\nint main(void) { abort(); }\n")
    run = lab.run("""
        sources: {s: {path: src}}
        targets: [aarch64/neoverse-n1, aarch64/sve256]
        build: $CC -g -o t $SRC/s/t.c
        checks: {name: aborts, run: ./t}
    """)
    assert ["t.c:2" in check["backtrace"] for check in run.checks()] == [True] * 2, run
    assert len({check["signature"] for check in run.checks()}) == 1, run
