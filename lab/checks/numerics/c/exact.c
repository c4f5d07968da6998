#define _GNU_SOURCE
#include "exact.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <mpfr.h>

static int exact_lgamma(mpfr_ptr r, mpfr_srcptr x, mpfr_rnd_t mode) {
    int sign;
    return mpfr_lgamma(r, &sign, x, mode);
}

/* IEEE 754 gives -inf for -0, and MPFR +inf. */
static int exact_rsqrt(mpfr_ptr r, mpfr_srcptr x, mpfr_rnd_t mode) {
    return mpfr_zero_p(x) ? mpfr_ui_div(r, 1, x, mode) : mpfr_rec_sqrt(r, x, mode);
}

static double quick_sinpi(double x) {
    double r = remainder(x, 2), a = fabs(r);
    return a == 0 || a == 1 ? copysign(0, x) : copysign(sin(M_PI * fmin(a, 1 - a)), r);
}

static double quick_cospi(double x) { return sin(M_PI * (0.5 - fabs(remainder(x, 2)))); }
static double quick_asinpi(double x) { return asin(x) / M_PI; }
static double quick_acospi(double x) { return acos(x) / M_PI; }
static double quick_atanpi(double x) { return atan(x) / M_PI; }
static double quick_rsqrt(double x) { return 1 / sqrt(x); }

static const struct row {
    struct reference reference;
    int (*unary)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
    int (*binary)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
} rows[] = {
#define UNARY(name, exact, quick, traits) {{#name, 1, traits, quick}, exact, NULL},
#define BINARY(name, exact, traits) {{#name, 2, traits, NULL}, NULL, exact},
#include "references.def"
}, *row;

const struct reference *reference;
struct format format;
static mpfr_t first, second, value;

void choose(const char *name, int size) {
    if (row) mpfr_clears(first, second, value, NULL);
    for (row = rows; strcmp(row->reference.name, name);)
        if (++row == rows + sizeof rows / sizeof *rows) fail("no such reference", name);
    reference = &row->reference;
    format = size == 4
        ? (struct format){4, FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX_EXP, FLT_TRUE_MIN, FLT_MIN, FLT_MAX}
        : (struct format){8, DBL_MANT_DIG, DBL_MIN_EXP, DBL_MAX_EXP, DBL_TRUE_MIN, DBL_MIN, DBL_MAX};
    mpfr_inits2(format.digits, first, second, NULL);
    mpfr_init2(value, size == 4 ? 61 : 97);
}

/* Towards zero, so that a value just under a power of two keeps the smaller ULP that it really has. */
static void evaluate(double x, double y) {
    mpfr_set_d(first, x, MPFR_RNDN);
    if (row->unary) {
        row->unary(value, first, MPFR_RNDZ);
    } else {
        mpfr_set_d(second, y, MPFR_RNDN);
        row->binary(value, first, second, MPFR_RNDZ);
    }
}

struct exact exact_value(double x, double y) {
    evaluate(x, y);
    struct exact exact = {.unit = format.min_exponent - format.digits};
    if (!mpfr_regular_p(value)) return exact.high = mpfr_get_d(value, MPFR_RNDN), exact;
    long exponent = mpfr_get_exp(value);
    double infinity = copysign(INFINITY, mpfr_sgn(value));
    if (exponent > format.max_exponent) return exact.high = infinity, exact;
    if (exponent > format.min_exponent) exact.unit = exponent - format.digits;
    mpfr_mul_2si(value, value, -exact.unit, MPFR_RNDZ);
    exact.high = mpfr_get_d(value, MPFR_RNDZ);
    mpfr_sub_d(value, value, exact.high, MPFR_RNDZ);
    exact.low = mpfr_get_d(value, MPFR_RNDZ);
    double above_largest = fabs(exact.high) - (ldexp(1, format.digits) - 1) + fabs(exact.low);
    if (exponent == format.max_exponent && above_largest >= 0.5) exact.high = infinity;
    return exact;
}

struct error error_of(double result, struct exact exact, int ftz) {
    if (isnan(result) || isnan(exact.high))
        return (struct error){isnan(result) && isnan(exact.high) ? NO_FAULT : WRONG_NAN, 0};
    if (isinf(result) || isinf(exact.high))
        return (struct error){result == exact.high ? NO_FAULT : WRONG_INFINITY, 0};
    double ulps = fmin(fabs(ldexp(result, -exact.unit) - exact.high - exact.low), DBL_MAX);
    /* A flushed result stands for any subnormal. */
    if (ftz && fabs(result) < format.min_normal)
        ulps = fmin(ulps, fmax(0, fabs(exact.high) - ldexp(format.min_normal, -exact.unit)));
    /* A zero in place of a normal number is just a large error. */
    int tiny = fabs(exact.high) < ldexp(1, format.digits - 1);
    if (result == 0 && tiny && !signbit(result) != !signbit(exact.high) && !(reference->traits & EITHER_ZERO))
        return (struct error){WRONG_ZERO, 0};
    return (struct error){NO_FAULT, ulps};
}

const char *exact_text(double x, double y) {
    static char text[80];
    evaluate(x, y);
    const char *sign = mpfr_signbit(value) ? "-" : "";
    if (mpfr_nan_p(value)) return "nan";
    if (mpfr_zero_p(value)) return sprintf(text, "%s0x0p+0", sign), text;
    if (mpfr_inf_p(value) || mpfr_get_exp(value) > format.max_exponent)
        return sprintf(text, "%sinf", sign), text;
    /* The precision is one more than a multiple of 4, so this integer's first hex digit is 1. */
    mpz_t whole;
    char digits[40];
    mpz_init(whole);
    mpfr_get_z_2exp(whole, value);
    mpz_abs(whole, whole);
    mpz_get_str(digits, 16, whole);
    mpz_clear(whole);
    int end = strlen(digits);
    while (digits[end - 1] == '0') digits[--end] = 0;
    sprintf(text, "%s0x1%s%sp%+ld", sign, end > 1 ? "." : "", digits + 1, (long)mpfr_get_exp(value) - 1);
    return text;
}

static double squeezed(double x) { return asinh(asinh(fmax(-format.largest, fmin(x, format.largest)))); }

int bucket_of(double x, double low, double high) {
    static double known[2] = {NAN, NAN}, from, to;
    if (low != known[0] || high != known[1]) from = squeezed(known[0] = low), to = squeezed(known[1] = high);
    double share = (squeezed(x) - from) / (to - from);
    return share > 0 ? fmin(share * BUCKETS, BUCKETS - 1) : 0;
}
