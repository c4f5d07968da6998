/* What the allocator and the code that reports its faults share. */
#define _GNU_SOURCE
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

extern int __sigaction(int, const struct sigaction *, struct sigaction *);

#pragma GCC visibility push(hidden)

enum { FRAMES = 10 };

/* Pages for one block at a time, with an unmapped page on each side. */
struct slot {
    char *start, *end;
    char *low, *high; /* The part that is mapped. It is less where the block is aligned to more than a page. */
    char *block;
    size_t size;
    struct slot *next_free;
    int size_class, live;
    void *allocated_at[FRAMES];
};

extern char program[];

/* The slot that `address` is in or beside, or NULL. */
struct slot *slot_near(const char *address);
/* Fills `frames` with the callers, from `first` on if it is among them, and ends them with NULL if there is room. */
void unwind(void **frames, int most, void *first);
/* Adds a line to the file that guard_pages.py reads. */
void record(const char *line);
void record_unguarded(void);
void watch_faults(void);
/* If only the emulator reaches the guard page at `address`, lets the instruction go on and returns 1. */
int excuse_overread(const struct slot *slot, const char *address, ucontext_t *context);
/* Reports a store that stayed within the padding after the block, and ends the process. */
void report_padding(const struct slot *slot, const char *address);

#pragma GCC visibility pop
