/* SLEEF's SVE functions on heap arrays of exactly their size, with every length of tail. */
#include <arm_sve.h>
#include <math.h>
#include <sleef.h>
#include <stdlib.h>
#include <string.h>

/* The masked variant in the vector function ABI, for a loop's last, partial vector. */
void _ZGVsMxvl4l4_sincosf(svfloat32_t, float *, float *, svbool_t);

static int wrong_sines(int count, int with_cosine) {
    float *x = malloc(count * sizeof *x), *sine = malloc(count * sizeof *x), *cosine = malloc(count * sizeof *x);
    int wrong = 0;
    for (int at = 0; at < count; at++) x[at] = at % 2 ? at : at * 1e30f;
    for (int at = 0; at < count; at += svcntw()) {
        svbool_t inside = svwhilelt_b32(at, count);
        svfloat32_t values = svld1(inside, x + at);
        if (with_cosine) _ZGVsMxvl4l4_sincosf(values, sine + at, cosine + at, inside);
        else svst1(inside, sine + at, Sleef_sinfx_u10sve(values));
    }
    for (int at = 0; at < count; at++) wrong += !(fabsf(sinf(x[at]) - sine[at]) < 1e-6f);
    free(x), free(sine), free(cosine);
    return wrong;
}

int main(int, char **words) {
    int wrong = 0;
    for (int count = 1; count <= 130; count++) wrong += wrong_sines(count, !strcmp(words[1], "sincosf"));
    return wrong != 0;
}
