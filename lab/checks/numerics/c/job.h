/* What the driver and the meter agree on. Both read one file of jobs, and the driver sends the meter frames.
   Files and frames are little-endian, whatever the target is. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Inputs in a frame. Every number of lanes divides it, so input i is always in lane i % lanes. */
enum { BLOCK = 8192, MOST_LANES = 64 };

struct job {
    char symbol[512], abi[16], reference[32];
    int size;  /* bytes in a value */
    int lanes; /* 0: as many as the register holds */
    int ftz;
    double bound, stall;
    /* A table holds its count, every x, every y, then the references. "-" means a sweep instead. */
    char table[256];
    /* A sweep takes the floats of rank first to last. This job does one of its parts. */
    uint64_t first, last, part, parts;
};

enum frame_kind { RESULTS = 0x554c5000, EXITED, KILLED, HUNG, MISSING };

struct frame {
    uint32_t kind;
    uint32_t value; /* bytes that follow, exit status, or signal */
    uint32_t lanes;
    uint32_t in_call; /* whether it ended inside the function */
    uint64_t call;    /* that call's first input, counted from the start of the job */
};

static inline int read_job(FILE *file, struct job *j) {
    return fscanf(file, "%511s %15s %31s %d %d %d %lf %lf %255s %" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNu64,
                  j->symbol, j->abi, j->reference, &j->size, &j->lanes, &j->ftz, &j->bound, &j->stall,
                  j->table, &j->first, &j->last, &j->part, &j->parts) == 13;
}

static inline int is_sweep(const struct job *j) { return strcmp(j->table, "-") == 0; }

/* Ranks put the bit patterns in order: negative NaNs, -inf, ..., -0, +0, ..., inf, NaNs. */
static inline uint32_t bits_of_rank(uint32_t rank) { return rank >> 31 ? rank ^ 0x80000000u : ~rank; }

static inline float float_of_rank(uint32_t rank) {
    union { uint32_t bits; float value; } u = {bits_of_rank(rank)};
    return u.value;
}

/* The ranks in a job's n-th block; 0 if there is no such block. Blocks come in a scattered order, so that
   a large error is met early and few later inputs come close enough to it to need MPFR. */
static inline uint32_t sweep_block(const struct job *j, uint64_t n, uint32_t *start) {
    const uint64_t prime = 2654435761u; /* larger than any number of blocks, so this is a permutation */
    uint64_t blocks = (j->last - j->first) / BLOCK + 1, turn = n * j->parts + j->part;
    if (turn >= blocks) return 0;
    uint64_t from = j->first + turn * prime % blocks * BLOCK, left = j->last - from + 1;
    *start = from;
    return left < BLOCK ? left : BLOCK;
}
