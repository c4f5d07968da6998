/* What the parts of the emulator's plugin share. It reports facts; checks/machinecode/record.py judges them. */
#pragma once
#define _GNU_SOURCE
#include <qemu-plugin.h>

/* record.c: the file that all the processes of a job add lines to. */
bool open_record(const char *folder);
void add_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Add a line that gives `name` a key, and return that. */
uint64_t key_of(const char *name);
/* Mark the record as incomplete. */
void lose_record(void);

/* regions.c: where code comes from. Addresses are the emulator's own. */
struct region {
    uintptr_t start, end, offset;
    uint64_t file; /* The key of its path, or 0 for generated code. */
};
enum entry { ORDINARY, GETAUXVAL, RESOLVER };
struct region region_at(uintptr_t address);
void forget_regions(uintptr_t start, size_t size);
/* What the function at `address` is. Its region must have been asked for. */
enum entry entry_at(uintptr_t address);

/* auxv.c: a program can find the CPU's features on its stack, with no call that could be watched. */
/* Return the stack pointer to start with, or 0 if the auxiliary vector can't be watched. */
uintptr_t move_auxv(uintptr_t stack);
void watch_auxv(void);
bool auxv_was_read(void);
