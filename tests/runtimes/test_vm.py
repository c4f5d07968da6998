"""What only a real kernel shows."""

import pytest

SOURCE = """
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
    char *pages = mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("%ld CPUs\\n", sysconf(_SC_NPROCESSORS_ONLN));
    return mprotect(pages + 4096, 4096, PROT_NONE) && printf("error: the guard page is not aligned\\n");
}
"""


def test_a_program_that_assumes_4k_pages_fails_only_in_a_vm_with_16k(lab):
    lab.write("src/guard.c", SOURCE)
    run = lab.run("""
        sources: {s: {path: src}}
        targets:
          - aarch64/neoverse-n1
          - {name: aarch64/n1-16k, like: neoverse-n1, page_size: 16k, cpus: 3}
        build: $CC -o guard $SRC/s/guard.c
        checks: {name: guard, run: ./guard}
    """)
    assert [check["outcome"] for check in run.checks()] == ["passed", "failed"], run
    seen = [
        (target["runtime"], target["observed"]["page_size"]) for target in run.results["targets"].values()
    ]
    assert seen == [("sandbox", 4096), ("vm", 16384)]
    assert "3 CPUs" in run.log(failed := run.check(outcome="failed")) and "not aligned" in failed["excerpt"]

    refused = lab.run("scenario.yaml", "--runtime", "sandbox")
    assert refused.status == 3 and "use --runtime vm" in refused.stdout


@pytest.mark.heavy
def test_a_program_that_assumes_16k_pages_fails_only_on_the_kernel_with_64k(lab):
    lab.write("src/guard.c", SOURCE.replace("4096", "16384"))
    run = lab.run("""
        sources: {s: {path: src}}
        targets:
          - aarch64/neoverse-v2
          - {name: aarch64/grace-64k, like: grace, page_size: 64k}
        build: $CC -o guard $SRC/s/guard.c
        checks:
          - {name: guard, run: ./guard}
          - {name: compile, run: $CC -o again $SRC/s/guard.c && python3 -c 'import threading; import mmap'}
    """)
    assert [check["outcome"] for check in run.checks()] == ["passed", "failed", "passed", "passed"], run
    seen = run.results["targets"]["aarch64/grace-64k"]["observed"]
    assert (seen["page_size"], seen["sve_bits"]) == (65536, 128)
    assert "not aligned" in run.check(outcome="failed")["excerpt"]
    assert "guard fails only on aarch64/grace-64k" in run.stdout
