/* Reads the driver's frames, and prints one line of JSON for each job. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exact.h"
#include "job.h"
#include "screen.h"

struct sample {
    double x, y, result;
    double used_x, used_y; /* zero in place of a subnormal, where flushing explains the result */
    uint64_t place;        /* index or rank; of equal errors, the first is the worst */
    uint32_t lane;
    struct error error;
};

static struct job job;
static struct {
    uint64_t inputs, over, faults;
    uint32_t lanes;
    struct sample largest, fault;
    struct { double x, ulps; } plot[BUCKETS];
} tally;

static struct {
    const char *data;
    size_t bytes;
    uint64_t count;
} table;

static double value_at(const void *values, uint64_t i) {
    return job.size == 4 ? ((const float *)values)[i] : ((const double *)values)[i];
}

static int is_subnormal(double x) { return x != 0 && fabs(x) < format.min_normal; }

static void plot(int bucket, double x, double ulps) {
    if (isfinite(x) && ulps > tally.plot[bucket].ulps) tally.plot[bucket].x = x, tally.plot[bucket].ulps = ulps;
}

static struct error record(struct sample s, struct exact exact) {
    s.used_x = s.x, s.used_y = s.y;
    s.error = error_of(s.result, exact, job.ftz);
    /* Arithmetic reads a subnormal as zero, but code that looks at the bits does not. Either is right. */
    for (int flushed = 1; job.ftz && flushed < 4; flushed++) {
        if ((flushed & 1 && !is_subnormal(s.x)) || (flushed & 2 && !is_subnormal(s.y))) continue;
        double x = flushed & 1 ? copysign(0, s.x) : s.x, y = flushed & 2 ? copysign(0, s.y) : s.y;
        struct error other = error_of(s.result, exact_value(x, y), 1);
        if (!other.fault && (s.error.fault || other.ulps < s.error.ulps))
            s.error = other, s.used_x = x, s.used_y = y;
    }
    if (s.error.fault) {
        if (!tally.faults++ || s.place < tally.fault.place) tally.fault = s;
        return s.error;
    }
    tally.over += s.error.ulps > job.bound;
    double largest = tally.largest.error.ulps;
    if (s.error.ulps > largest || (s.error.ulps == largest && s.place < tally.largest.place)) tally.largest = s;
    return s.error;
}

static struct sample table_sample(uint64_t i) {
    const char *values = table.data + 8;
    return (struct sample){.x = value_at(values, i), .y = value_at(values, table.count + i), .place = i};
}

static void measure_table(uint64_t from, const void *results, uint32_t count) {
    const struct entry *entries = (const void *)(table.data + 8 + 2 * table.count * job.size);
    for (uint32_t i = 0; i < count; i++) {
        struct sample s = table_sample(from + i);
        s.result = value_at(results, i), s.lane = i % tally.lanes;
        struct error error = record(s, entries[from + i].exact);
        if (!error.fault) plot(entries[from + i].bucket, s.x, error.ulps);
    }
}

static struct error record_rank(uint32_t start, uint32_t i, float result) {
    struct sample s = {.x = float_of_rank(start + i), .result = result, .place = start + i, .lane = i % tally.lanes};
    return record(s, exact_value(s.x, 0));
}

/* MPFR decides every input that could be the worst so far, or that lies too near the bound to tell. */
static void measure_sweep(uint32_t start, const float *results, uint32_t count, int shortcut) {
    static double near[BLOCK], most[BLOCK];
    if (shortcut) fill_near(near, start, count), fill_most(most, results, near);
    const double trust = reference->traits & EXACT ? 0 : TRUST, bound = job.bound;
    const int ftz = job.ftz;
    double peak = -1, largest = tally.largest.error.ulps;
    uint32_t peak_at = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (shortcut && most[i] < largest && most[i] <= bound) {
            if (most[i] > peak) peak = most[i], peak_at = i;
            continue;
        }
        struct estimate e = {UNSURE, 0, 0};
        if (shortcut) e = estimate(results[i], near[i], trust, ftz);
        if (ftz && shortcut && is_subnormal(float_of_rank(start + i))) {
            double at_zero = reference->quick(copysign(0, float_of_rank(start + i)));
            struct estimate other = estimate(results[i], at_zero, trust, ftz);
            if (e.kind == UNSURE || other.kind == UNSURE) e.kind = UNSURE;
            else if (e.kind == FAULTY) e = other;
            else if (other.kind == BOUNDED) e.least = fmin(e.least, other.least), e.most = fmin(e.most, other.most);
        }
        double ulps = e.least;
        if (e.kind == BOUNDED && (e.most <= bound || e.least > bound) &&
            (e.most < largest || (e.most == largest && start + i > tally.largest.place))) {
            if (e.least > bound) tally.over++;
        } else if (e.kind == FAULTY && tally.faults && start + i > tally.fault.place) {
            tally.faults++;
        } else {
            ulps = record_rank(start, i, results[i]).ulps;
            largest = tally.largest.error.ulps;
        }
        if (ulps > peak) peak = ulps, peak_at = i;
    }
    double x = float_of_rank(start + peak_at), low = float_of_rank(job.first), high = float_of_rank(job.last);
    plot(bucket_of(x, isnan(low) ? -INFINITY : low, isnan(high) ? INFINITY : high), x, fmax(peak, 0));
}

static int receive(void *data, size_t size) {
    for (char *at = data; size;) {
        ssize_t got = read(0, at, size);
        if (got <= 0) return 0;
        at += got, size -= got;
    }
    return 1;
}

static void open_table(void) {
    struct stat status;
    int fd = open(job.table, O_RDONLY);
    if (fd < 0 || fstat(fd, &status)) fail("cannot read", job.table);
    if (table.data) munmap((void *)table.data, table.bytes);
    table.data = mmap(NULL, table.bytes = status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (table.data == MAP_FAILED) fail("cannot map", job.table);
    close(fd);
    table.count = *(const uint64_t *)table.data;
    if (table.bytes != 8 + table.count * (2 * job.size + sizeof(struct entry))) fail("damaged table", job.table);
}

/* How many inputs the n-th block has, and the index or rank of its first. */
static uint32_t block(uint64_t n, uint32_t *start) {
    if (is_sweep(&job)) return sweep_block(&job, n, start);
    *start = n * BLOCK;
    return *start >= table.count ? 0 : table.count - *start < BLOCK ? table.count - *start : BLOCK;
}

static void print_input(struct sample s) {
    if (reference->arguments == 1) printf("\"%a\"", s.x);
    else printf("\"%a, %a\"", s.x, s.y);
}

static void print_sample(const char *name, struct sample s) {
    static const char *faults[] = {"null", "\"NaN\"", "\"infinity\"", "\"sign of zero\""};
    printf(", \"%s\": {\"input\": ", name);
    print_input(s);
    printf(", \"lane\": %u, \"result\": \"%a\", \"exact\": \"%s\", \"ulps\": %.17e, \"place\": %" PRIu64
           ", \"wrong\": %s}",
           s.lane, s.result, exact_text(s.used_x, s.used_y), s.error.ulps, s.place, faults[s.error.fault]);
}

static void report(struct frame end, int complete) {
    static const char *endings[] = {"exited", "killed", "hung", "missing"};
    printf("{\"ending\": \"%s\", \"code\": %u, \"lanes\": %u, \"inputs\": %" PRIu64 ", \"over\": %" PRIu64
           ", \"faults\": %" PRIu64,
           complete && end.kind == EXITED && !end.value ? "done" : endings[end.kind - EXITED], end.value,
           tally.lanes, tally.inputs, tally.over, tally.faults);
    uint32_t start, offset = end.call % BLOCK;
    if (end.in_call && offset < block(end.call / BLOCK, &start)) {
        printf(", \"last_call\": ");
        print_input(is_sweep(&job) ? (struct sample){.x = float_of_rank(start + offset)} : table_sample(start + offset));
    }
    if (tally.largest.error.ulps >= 0) print_sample("largest", tally.largest);
    if (tally.faults) print_sample("fault", tally.fault);
    printf(", \"plot\": [");
    for (int i = 0, n = 0; i < BUCKETS; i++)
        if (tally.plot[i].ulps >= 0)
            printf("%s[%d, %.17e, %.5e]", n++ ? ", " : "", i, tally.plot[i].x, fmin(tally.plot[i].ulps, 1e308));
    printf("]}\n");
    fflush(stdout);
}

/* 0 if the driver went away. */
static int measure_job(void) {
    static double results[BLOCK];
    choose(job.reference, job.size);
    if (!is_sweep(&job)) open_table();
    memset(&tally, 0, sizeof tally);
    tally.largest.error.ulps = -1;
    for (int i = 0; i < BUCKETS; i++) tally.plot[i].ulps = -1;
    int shortcut = reference->quick && !getenv("LAB_ULP_MPFR_ONLY");
    struct frame frame;
    for (uint64_t n = 0; receive(&frame, sizeof frame); n++) {
        uint32_t start = 0, count = block(n, &start);
        if (frame.kind >= EXITED && frame.kind <= MISSING) return report(frame, !count), 1;
        if (frame.kind != RESULTS || !count || frame.value != count * job.size || !frame.lanes) return 0;
        if (!receive(results, frame.value)) return 0;
        tally.lanes = frame.lanes, tally.inputs += count;
        if (is_sweep(&job)) measure_sweep(start, (const float *)results, count, shortcut);
        else measure_table(start, results, count);
    }
    return 0;
}

void measure(const char *path) {
    FILE *jobs = fopen(path, "r");
    if (!jobs) fail("cannot read", path);
    while (read_job(jobs, &job) && measure_job()) continue;
    puts("end");
    if (fflush(stdout) || ferror(stdout)) fail("cannot write", "the results");
}
