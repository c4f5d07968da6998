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
