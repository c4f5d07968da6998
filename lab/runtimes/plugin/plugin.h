/* What the parts of the emulator's plugin share. It reports facts; Python judges them. */
#pragma once
#define _GNU_SOURCE
#include <elf.h>
#include <qemu-plugin.h>

/* plugin.c */
extern uint64_t own_case;    /* The key of $LAB_CASE, or 0. */
extern uintptr_t host_offset; /* What the emulator adds to the program's addresses. */
/* It guards the regions and the instruction cache. */
void take_lock(void);
void drop_lock(void);
/* Copy the program's memory, which need not be there, and return how much of it was. */
ssize_t copy(void *to, uint64_t address, size_t size);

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
    const char *name; /* The path's last part. */
    bool is_shared;
};
struct place { uint64_t file, offset; const char *name; };
enum entry { ORDINARY, GETAUXVAL, RESOLVER };
struct region region_at(uintptr_t address);
void forget_regions(uintptr_t start, size_t size);
/* What the function at `address` is. Its region must have been asked for. */
enum entry entry_at(uintptr_t address);
/* This one takes the program's own address. */
struct place place_of(uint64_t address);
static inline bool fits(uint64_t start, uint64_t length, uint64_t size) { return start <= size && length <= size - start; }

/* origins.c: who wrote the code. A stub only passes a call on, and the system's calls are not watched. */
enum origin { COMPILED, KERNEL, STUB, SYSTEM };
struct source {
    enum origin origin;
    size_t function_size, into; /* Those of the compiled function that it is in, unless that is the image's. */
    bool has_symbols;
};
extern bool needs_origins, watches_kernels;
struct source source_at(uintptr_t address);
struct origins *read_origins(const Elf64_Ehdr *elf, size_t size);
struct source source_in(const struct origins *origins, uint64_t offset);
void free_origins(struct origins *origins);

/* registers.c */
enum { X0, LINK = 30, V0 = 32, P0 = 64, FFR = 80, FLAGS, SP, VG, REGISTERS, LONGEST_REGISTER = 256 };
/* The value lasts until the thread's next read. It is empty if the CPU lacks the register. */
GByteArray *read_register(int number);
void write_register(int number, GByteArray *value);
uint64_t low_bits(int number);
void set_low_bits(int number, uint64_t bits);

/* junk.c */
struct junk {
    uint16_t end[FLAGS]; /* The size of each register that is to be put back. */
    uint8_t before[FLAGS][LONGEST_REGISTER];
};
extern unsigned wants_canaries;
bool read_plan(const char *path);
void fill_with_junk(struct junk *junk, uint64_t key, bool only_vectors);
void take_junk_back(const struct junk *junk);

/* work.c: `--instrument profile`. Blocks are added under the lock. */
void start_counting(const char *arch);
void count_block(struct qemu_plugin_tb *block);
void write_work(void);
void count_from_zero(void);

/* kernels.c and icache.c: `--instrument kernels`. */
void start_kernels(qemu_plugin_id_t id);
void watch_kernels(struct qemu_plugin_tb *block);
void watch_cache(struct qemu_plugin_tb *block, bool is_generated);
/* The program's memory there is new, and Linux will flush it before it first runs. */
void forget_code(uint64_t start, size_t size);

/* auxv.c: a program can find the CPU's features on its stack, with no call that could be watched. */
/* Return the stack pointer to start with, or 0 if the auxiliary vector can't be watched. */
uintptr_t move_auxv(uintptr_t stack);
void watch_auxv(void);
bool auxv_was_read(void);
