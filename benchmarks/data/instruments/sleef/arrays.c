/* SLEEF on heap arrays of exactly their size: its SVE functions on every length of tail, and its transforms. */
#include <arm_sve.h>
#include <math.h>
#include <sleef.h>
#include <sleefdft.h>
#include <stdio.h>
#include <stdlib.h>

/* GCC's vectoriser calls this, with the pointers of a loop's last, partial vector. */
void _ZGVsMxvl4l4_sincosf(svfloat32_t, float *, float *, svbool_t);

static int functions(int count) {
    float *x = malloc(count * sizeof *x), *sine = malloc(count * sizeof *x), *cosine = malloc(count * sizeof *x);
    int wrong = 0;
    for (int at = 0; at < count; at++) x[at] = at % 2 ? at : at * 1e30f;
    for (int at = 0; at < count; at += svcntw()) {
        svbool_t inside = svwhilelt_b32(at, count);
        svfloat32_t values = svld1(inside, x + at);
        _ZGVsMxvl4l4_sincosf(values, sine + at, cosine + at, inside);
        svst1(inside, x + at, Sleef_sinfx_u10sve(values));
    }
    for (int at = 0; at < count; at++) wrong += !(fabsf(x[at] - sine[at]) < 1e-6f);
    free(x), free(sine), free(cosine);
    return wrong;
}

/* The transform of an impulse is flat. */
static int transform(int rows, int count, int mode) {
    int is_real = mode & SLEEF_MODE_REAL, size = is_real ? count + 2 : 2 * rows * count;
    /* Sleef_malloc aligns to a page, and so would leave padding before the guard page. */
    double *in = malloc(size * sizeof *in), *out = malloc(size * sizeof *out);
    mode |= SLEEF_MODE_FORWARD | SLEEF_MODE_ESTIMATE | SLEEF_MODE_NO_MT;
    struct SleefDFT *plan =
        rows > 1 ? SleefDFT_double_init2d(rows, count, in, out, mode) : SleefDFT_double_init1d(count, in, out, mode);
    int wrong = 0;
    for (int at = 0; at < size; at++) in[at] = !at;
    SleefDFT_double_execute(plan, NULL, NULL);
    for (int at = 0; at < size; at++) wrong += !(fabs(out[at] - !(at % 2)) < 1e-9);
    SleefDFT_dispose(plan), free(in), free(out);
    if (wrong) printf("%d wrong values in a transform of %d by %d\n", wrong, rows, count);
    return wrong;
}

int main(int, char **words) {
    int wrong = 0;
    for (int count = 1; *words[1] == 'f' && count <= 130; count++) wrong += functions(count);
    for (int count = 4; *words[1] == 't' && count <= 4096; count *= 2)
        wrong += transform(1, count, 0) + transform(1, count, SLEEF_MODE_REAL) + transform(4, count, 0);
    return wrong != 0;
}
