/* A sweep's shortcut: bounds on a float's error, from a double-precision reference. */
#include <float.h>
#include <math.h>
#include <stdint.h>

/* How far, relatively, the double-precision functions are trusted: 512 of their own ULPs. */
#define TRUST 0x1p-44
/* From here on, a value rounds to infinity. */
#define OVERFLOW 0x1.ffffffp127

/* The reference at `count` floats, from the one of rank `start`. */
void fill_near(double *near, uint32_t start, uint32_t count);
/* For a whole block: each error is no larger than this, which is infinite where `estimate` must look. */
void fill_most(double *restrict most, const float *restrict results, const double *restrict near);

/* 1 / ULP of a float of this magnitude. */
static inline double per_ulp(double magnitude) {
    union { double value; uint64_t bits; } u = {magnitude > FLT_MIN ? magnitude : FLT_MIN};
    u.bits = (2 * 1023 + 23 - (u.bits >> 52)) << 52;
    return u.value;
}

struct estimate {
    enum { BOUNDED, FAULTY, UNSURE } kind;
    double least, most;
};

static inline struct estimate estimate(double result, double near, double trust, int ftz) {
    double size = fabs(near);
    if (size < FLT_MAX && fabs(result) <= FLT_MAX) {
        if (result == 0 && !signbit(result) != !signbit(near))
            return (struct estimate){size < FLT_MIN / 2 ? FAULTY : UNSURE, 0, 0};
        double gap = fabs(result - near), slack = size * trust;
        if (ftz && fabs(result) < FLT_MIN) gap = fmin(gap, fmax(0, size - FLT_MIN));
        return (struct estimate){BOUNDED, (gap - slack) * per_ulp(size + slack),
                                 (gap + slack) * per_ulp(size - slack)};
    }
    if (isnan(near) || isnan(result)) return (struct estimate){isnan(near) && isnan(result) ? BOUNDED : FAULTY, 0, 0};
    if (size > OVERFLOW * (1 + TRUST))
        return (struct estimate){result == copysign(INFINITY, near) ? BOUNDED : FAULTY, 0, 0};
    return (struct estimate){size < FLT_MAX ? FAULTY : UNSURE, 0, 0};
}
