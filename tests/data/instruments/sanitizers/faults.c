#include <limits.h>
#include <stdlib.h>
#include <string.h>

int element(int at) {
    volatile int *values = calloc(4, sizeof *values);
    int value = values[at];
    free((void *)values);
    return value & 0;
}

int successor(int value) { return value + 1; }

int main(int count, char **words) {
    if (!strcmp(words[1], "overflow")) return !successor(INT_MAX - 2 + count);
    return element(strcmp(words[1], "overrun") ? 3 : 4);
}
