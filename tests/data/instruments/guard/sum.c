/* Loads and stores that overrun a block only at some vector lengths, and their correct twins. */
#include <arm_sve.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 24 }; /* Whole vectors at 128 and 256 bits, but not at 512. */

__attribute__((noinline)) static float *make_input(int count) {
    float *values = malloc(count * sizeof *values);
    for (int at = 0; at < count; at++) values[at] = 1;
    return values;
}

static float sum(const float *values, int count, int is_predicated) {
    float total = 0;
    for (int at = 0; at < count; at += svcntw()) {
        svbool_t inside = svwhilelt_b32(at, count);
        total += svaddv(inside, svld1(is_predicated ? inside : svptrue_b32(), values + at));
    }
    return total;
}

static void fill(float *values, int count, int is_predicated) {
    for (int at = 0; at < count; at += svcntw())
        svst1(is_predicated ? svwhilelt_b32(at, count) : svptrue_b32(), values + at, svdup_f32(1));
}

static float first_fault(const float *values) {
    svsetffr();
    svfloat32_t loaded = svldff1(svptrue_b32(), values + COUNT - 1);
    return COUNT * svlastb(svptrue_pat_b32(SV_VL1), loaded);
}

int main(int count, char **words) {
    float *values = make_input(COUNT);
    int is_right = count > 2;
    if (!strcmp(words[1], "store")) fill(values, COUNT, is_right);
    if (!strcmp(words[1], "first-fault")) return first_fault(values) != COUNT;
    return sum(values, COUNT, is_right || strcmp(words[1], "load")) != COUNT;
}
