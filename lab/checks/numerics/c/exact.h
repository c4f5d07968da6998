/* Exact values from MPFR, and a result's distance from one. */
#include <stdint.h>

enum traits {
    MONOTONIC = 1,   /* on each side of zero */
    EXACT = 2,       /* the double-precision version has no error */
    EITHER_ZERO = 4, /* C leaves the sign of a zero result open */
    SINE = 8,
    COSINE = 16 /* with both, it is the tangent */
};

struct reference {
    const char *name;
    int arguments, traits;
    double (*quick)(double);
};

struct format {
    int size, digits, min_exponent, max_exponent; /* as in float.h */
    double tiniest, min_normal, largest;
};

/* (high + low) * 2^unit, where 2^unit is one ULP. `high` is infinite if the value rounds to infinity. */
struct exact {
    double high, low;
    int32_t unit;
};

/* A table's entry for one input. */
struct entry {
    struct exact exact;
    int32_t bucket;
};

enum fault { NO_FAULT, WRONG_NAN, WRONG_INFINITY, WRONG_ZERO };

struct error {
    enum fault fault;
    double ulps;
};

enum { BUCKETS = 200 };

extern const struct reference *reference;
extern struct format format;

void fail(const char *what, const char *detail) __attribute__((noreturn));
void choose(const char *name, int size);
struct exact exact_value(double x, double y);
struct error error_of(double result, struct exact exact, int ftz);
/* The exact value in hex, with more digits than a double has. Valid until the next call. */
const char *exact_text(double x, double y);
/* Which of a plot's BUCKETS an input falls in. */
int bucket_of(double x, double low, double high);

void write_table(const char *path, const double domain[4], uint64_t samples, uint64_t seed);
void measure(const char *jobs);
