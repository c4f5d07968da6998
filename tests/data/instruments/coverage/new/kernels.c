/* Each line that ends in a comment must have that fate: `all`, `none`, `absent`, or where it runs. */
#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>

#define TWICE(x) ((x) + (x)) // unfollowed
static const int TABLE[] = {1, 2, 3}; // unfollowed

int dispatch(int x) { // all
#ifdef __aarch64__
    if (getauxval(AT_HWCAP) & HWCAP_SVE) // aarch64
        return x; // sve256
    x += 0; // neoverse-n1
#elif defined __powerpc__
    x = -x; // absent
#else
    x *= 1; // x86_64
#endif
    return x; // x86_64 neoverse-n1
}

int branches(int x) {
    int total = TABLE[0]; // all
    if (x > 100) // all
        total = 1; // none
    else if (x > 0 || // all
             x < -5) // none
        total = x > 50 ? // all
            7 : // none
            TWICE(x); // all
    else
        abort(); // none
    for (int at = 0; at < 0; // all
         at++) // none
        total++; // none
    switch (x) { // all
    case 1:
        total++; // all
        break; // all
    default:
        total--; // none
    }
    goto end; // all
    total = 0; // none
end:
    assert(total); // all
    return total; // all
}

void crash(void) {
    raise(SIGKILL); // all
    exit(1); // none
}

void unused(void) { // none
    exit(2); // none
}
