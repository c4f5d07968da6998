/* Makes a function's seeded inputs, and stores them with their exact results. */
#define _GNU_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "exact.h"
#include "job.h"

struct range { double low, high; };
struct input { double v[2]; };

static struct range ranges[2];
static struct input *inputs;
static size_t count, room;
static uint64_t state;

static uint64_t random_bits(void) { /* SplitMix64 */
    uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static uint64_t below(uint64_t n) { return (unsigned __int128)random_bits() * n >> 64; }
static double share(void) { return (random_bits() >> 11) * 0x1p-53; }
static double either_sign(double x) { return below(2) ? x : -x; }
static double rounded(double x) { return format.size == 4 ? (float)x : x; }

/* Neighbouring values have neighbouring ranks; -0 has rank -1. */
static int64_t rank_of(double x) {
    union { float f; int32_t i; } narrow = {fabs(x)};
    union { double f; int64_t i; } wide = {fabs(x)};
    int64_t magnitude = format.size == 4 ? narrow.i : wide.i;
    return signbit(x) ? ~magnitude : magnitude;
}

static double of_rank(int64_t rank) {
    int64_t magnitude = rank < 0 ? ~rank : rank;
    if (magnitude > rank_of(INFINITY)) magnitude = rank_of(INFINITY);
    union { int32_t i; float f; } narrow = {magnitude};
    union { int64_t i; double f; } wide = {magnitude};
    return copysign(format.size == 4 ? narrow.f : wide.f, rank < 0 ? -1 : 1);
}

static int within(double x, struct range r) {
    return isnan(x) ? r.low == -INFINITY && r.high == INFINITY : r.low <= x && x <= r.high;
}

static int allowed(struct input in) { return within(in.v[0], ranges[0]) && within(in.v[1], ranges[1]); }

static void add(struct input in) {
    if (!allowed(in)) return;
    if (count == room && !(inputs = realloc(inputs, (room = 2 * room + 4096) * sizeof *inputs)))
        fail("out of memory", "inputs");
    inputs[count++] = in;
}

static double any_pattern(struct range r) {
    uint64_t low = rank_of(r.low), high = rank_of(r.high);
    return of_rank(low + below(high - low + 1));
}

/* Most bit patterns are huge or tiny, where functions are trivial, so they get only a part of the draws. */
static double draw(struct range r) {
    for (int tries = 0; tries < 4; tries++) {
        double x, u = share();
        switch (below(8)) {
        case 0:
        case 1: return any_pattern(r);
        case 2: /* next to a whole or half number, or to a multiple of pi/2 */
            x = floor(exp2(u * u * 24)) * (below(2) ? 0.5 : M_PI_2);
            x = of_rank(rank_of(either_sign(x)) + (int64_t)either_sign(below(1 << below(16))));
            break;
        case 3: x = isfinite(r.low) && isfinite(r.high) ? r.low * (1 - u) + r.high * u : 4 * u - 2; break;
        case 4: x = either_sign(ldexp(1 + u, (int)below(64) - 32)); break;
        default: x = either_sign(ldexp(1 + u, (int)below(16) - 6));
        }
        if (within(x = rounded(x), r)) return x;
    }
    return any_pattern(r);
}

static struct input draw_input(void) {
    struct input in = {{draw(ranges[0]), 0}};
    if (reference->arguments == 1) return in;
    double close = rounded(either_sign(in.v[0] * ldexp(1 + share(), (int)below(8) - 4)));
    in.v[1] = below(4) == 0 && within(close, ranges[1]) ? close : draw(ranges[1]);
    return in;
}

static int lowest_exponent(void) { return format.min_exponent - format.digits; }

static void add_every_exponent(int argument) {
    for (int exponent = lowest_exponent(); exponent < format.max_exponent; exponent++) {
        for (int sign = -1; sign <= 1; sign += 2) {
            struct input in = draw_input();
            double power = sign * ldexp(1, exponent);
            int64_t start = rank_of(power);
            in.v[argument] = of_rank(start + sign * (int64_t)below(llabs(rank_of(2 * power) - start)));
            add(in);
        }
    }
}

/* Zero, subnormal, normal, infinite or NaN, once rounded. */
static int class_at(struct input in) {
    struct exact exact = exact_value(in.v[0], in.v[1]);
    double units = fabs(exact.high);
    return isnan(units) ? 4 : isinf(units) ? 3 : units >= ldexp(1, format.digits - 1) ? 2 : units > 0.5;
}

static void add_neighbours(struct input in, int argument, int64_t rank) {
    for (int step = -3; step <= 4; step++) in.v[argument] = of_rank(rank + step), add(in);
}

/* Walks one argument from 0 to infinity, and bisects wherever the result overflows, underflows or ends. */
static void add_edges(struct input in, int argument, int sign) {
    int64_t from = rank_of(sign * 0.0), end = rank_of(sign * INFINITY), stride = (end - from) / 64;
    in.v[argument] = of_rank(from);
    int class = class_at(in);
    for (int step = 1, edges = 0; step <= 64 && edges < 12;) {
        int64_t to = step == 64 ? end : rank_of(sign * 0.0) + step * stride;
        in.v[argument] = of_rank(to);
        if (class_at(in) == class) {
            from = to, step++;
            continue;
        }
        while (llabs(to - from) > 1) {
            int64_t middle = from + (to - from) / 2;
            in.v[argument] = of_rank(middle);
            *(class_at(in) == class ? &from : &to) = middle;
        }
        add_neighbours(in, argument, from < to ? from : to);
        in.v[argument] = of_rank(from = to);
        class = class_at(in), edges++;
    }
}

static void add_all_edges(void) {
    const double others[] = {0.5, 3, -10, rounded(format.largest / 1.5), 1.5 * format.min_normal};
    int lines = reference->arguments == 1 ? 1 : sizeof others / sizeof *others;
    for (int argument = 0; argument < reference->arguments; argument++) {
        for (int line = 0; line < lines; line++) {
            struct input in = {{0, 0}};
            if (reference->arguments == 2) in.v[!argument] = others[line];
            add_edges(in, argument, 1);
            add_edges(in, argument, -1);
        }
        add_neighbours(draw_input(), argument, rank_of(ranges[argument].low));
        add_neighbours(draw_input(), argument, rank_of(ranges[argument].high));
    }
}

static void add_special_values(void) {
    const double magnitudes[] = {0, INFINITY, NAN, format.tiniest, format.min_normal - format.tiniest,
                                 format.min_normal, format.largest, 0.5, 1, 2, 3};
    enum { VALUES = 2 * sizeof magnitudes / sizeof *magnitudes, IN_EVERY_LANE = 7 };
    double values[VALUES];
    for (int i = 0; i < VALUES; i++) values[i] = i % 2 ? -magnitudes[i / 2] : magnitudes[i / 2];
    for (int i = 0; i < VALUES; i++)
        for (int j = 0; j < (reference->arguments == 2 ? VALUES : 1); j++)
            add((struct input){{values[i], values[j]}});
    /* Rounds of odd length move a value on through all the lanes, among ordinary neighbours. */
    for (int argument = 0; argument < reference->arguments; argument++) {
        for (int i = 0; i < MOST_LANES * (2 * IN_EVERY_LANE + 1); i++) {
            int place = i % (2 * IN_EVERY_LANE + 1);
            struct input in = draw_input();
            if (place % 2 && within(values[place / 2], ranges[argument])) in.v[argument] = values[place / 2];
            add(in);
        }
    }
}

static int by_magnitude(const void *a, const void *b) {
    const struct input *p = a, *q = b;
    double left = fabs(p->v[0]), right = fabs(q->v[0]);
    return (left > right) - (left < right);
}

void write_table(const char *path, const double domain[4], uint64_t samples, uint64_t seed) {
    state = seed, count = 0;
    ranges[0] = (struct range){domain[0], domain[1]};
    ranges[1] = reference->arguments == 2 ? (struct range){domain[2], domain[3]} : (struct range){0, 0};
    /* Vector code takes its slow path if any lane needs it. Half of the samples are in order, so that whole
       vectors take the fast one; the other half mix the two. */
    while (count < samples) add(draw_input());
    qsort(inputs, count / 2, sizeof *inputs, by_magnitude);
    for (int argument = 0; argument < reference->arguments; argument++) add_every_exponent(argument);
    add_all_edges();
    add_special_values();
    while (count % MOST_LANES) add(draw_input());

    FILE *file = fopen(path, "wb");
    if (!file) fail("cannot write", path);
    uint64_t total = count;
    fwrite(&total, sizeof total, 1, file);
    for (int argument = 0; argument < 2; argument++) {
        for (size_t i = 0; i < count; i++) {
            float narrow = inputs[i].v[argument];
            fwrite(format.size == 4 ? (void *)&narrow : &inputs[i].v[argument], format.size, 1, file);
        }
    }
    for (size_t i = 0; i < count; i++) {
        const double *v = inputs[i].v;
        struct entry entry = {exact_value(v[0], v[1]), bucket_of(v[0], domain[0], domain[1])};
        fwrite(&entry, sizeof entry, 1, file);
    }
    if (ferror(file) | fclose(file)) fail("cannot write", path);
}
