/* The native half of a `ulp` check: all that needs MPFR.

     meter table FILE REFERENCE SIZE SAMPLES SEED XLOW XHIGH YLOW YHIGH
     meter measure JOBS < FRAMES */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exact.h"

void fail(const char *what, const char *detail) {
    fprintf(stderr, "ulp meter: %s: %s\n", what, detail);
    exit(1);
}

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[1], "measure")) {
        measure(argv[2]);
    } else if (argc == 11 && !strcmp(argv[1], "table")) {
        double domain[4];
        for (int i = 0; i < 4; i++) domain[i] = strtod(argv[7 + i], NULL);
        choose(argv[3], atoi(argv[4]));
        write_table(argv[2], domain, strtoull(argv[5], NULL, 10), strtoull(argv[6], NULL, 10));
    } else {
        fail("usage", "see meter.c");
    }
    return 0;
}
