#define _GNU_SOURCE
#include "screen.h"

#include "exact.h"
#include "job.h"

/* The sweep's shortcut rests on the double-precision function, so one input of each block tests it. */
static void audit(double x, double near) {
    struct exact exact = exact_value(x, 0);
    double scaled = ldexp(near, -exact.unit);
    int agrees = isnan(exact.high)   ? isnan(near)
                 : isinf(exact.high) ? fabs(near) > FLT_MAX && near * exact.high > 0
                                     : fabs(scaled - exact.high) <= fmax(fabs(scaled), 1) * TRUST;
    if (!agrees) fail("the double-precision reference disagrees with MPFR", reference->name);
}

/* Within one exponent, floats are evenly spaced: x = a + b, for few values of a and b. So sines and cosines
   come from the sums of angles, without a slow reduction of each large x. */
static void fill_by_angles(double *near, uint32_t start) {
    enum { ROW = 64 };
    double sin_b[ROW], cos_b[ROW], step = (double)float_of_rank(start + 1) - float_of_rank(start);
    for (int j = 0; j < ROW; j++) sincos(j * step, sin_b + j, cos_b + j);
    int of_sine = reference->traits & SINE, of_cosine = reference->traits & COSINE;
    for (uint32_t i = 0; i < BLOCK; i += ROW) {
        double sin_a, cos_a;
        sincos(float_of_rank(start + i), &sin_a, &cos_a);
        for (int j = 0; j < ROW; j++) {
            double s = sin_a * cos_b[j], sine = s + cos_a * sin_b[j];
            double c = cos_a * cos_b[j], cosine = c - sin_a * sin_b[j];
            /* A sum that cancels has lost the digits that TRUST counts on. */
            if ((of_sine && fabs(sine) * 16 <= fabs(s)) || (of_cosine && fabs(cosine) * 16 <= fabs(c)))
                near[i + j] = reference->quick(float_of_rank(start + i + j));
            else
                near[i + j] = !of_cosine ? sine : !of_sine ? cosine : sine / cosine;
        }
    }
}

void fill_near(double *near, uint32_t start, uint32_t count) {
    double (*quick)(double) = reference->quick;
    float first = float_of_rank(start), last = float_of_rank(start + count - 1);
    double a = quick(first), b = quick(last);
    int flat = reference->traits & MONOTONIC && isfinite(first) && isfinite(last) &&
               !signbit(first) == !signbit(last) && (!memcmp(&a, &b, sizeof a) || (isnan(a) && isnan(b)));
    if (flat)
        for (uint32_t i = 0; i < count; i++) near[i] = a;
    else if (reference->traits & (SINE | COSINE) && count == BLOCK && isnormal(first) &&
             bits_of_rank(start) >> 23 == bits_of_rank(start + count - 1) >> 23)
        fill_by_angles(near, start);
    else
        for (uint32_t i = 0; i < count; i++) near[i] = quick(float_of_rank(start + i));
    uint32_t tested = start / BLOCK % count;
    audit(float_of_rank(start + tested), near[tested]);
}

/* Without branches, so that it is vectorised. */
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void fill_most(double *restrict most, const float *restrict results, const double *restrict near) {
    for (int i = 0; i < BLOCK; i++) {
        double result = results[i], size = fabs(near[i]), slack = size * TRUST;
        double bound = (fabs(result - near[i]) + slack) * per_ulp(size - slack);
        double along = copysign(1, near[i]) * copysign(1, result);
        double ordinary = (size < FLT_MAX) & (fabs(result) <= FLT_MAX) & (along > 0) ? bound : INFINITY;
        double overflowed = (size > OVERFLOW * (1 + TRUST)) & (fabs(result) * along == INFINITY) ? 0 : ordinary;
        most[i] = (size != size) & (result != result) ? 0 : overflowed;
    }
}
