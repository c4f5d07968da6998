/* A malloc whose blocks end (AT_END) or start at an unmapped page. With EXACT, a block is only as aligned as its size.
 *
 * Slots are cut from one reserved range and used again once freed, so most calls make no system call. Each
 * costs two of the process's mappings. When those run short, blocks come from the C library, unguarded.
 */
#include "guard.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
extern void *__libc_memalign(size_t, size_t), __libc_free(void *);

enum {
    NATURAL = 16, /* Compilers assume this alignment of every block, whatever its size. */
    PADDING = 0xA5,
    WATCHED_PADDING = 256,
    MOST_SLOTS = 100000,
    CLASSES = 160,
    UNWINDS = 10000 /* Unwinding is slow. After so many small blocks, only their direct caller is kept. */
};
static const size_t RANGE = (size_t)1 << 37, LARGE = 1 << 20;
/* They are not what is tested, and would only be slower. */
static const char TOOLS[] = " bash dash cmake ctest make ninja ccache cc1 cc1plus f951 lto1 collect2 clang ";

char program[PATH_MAX];
static char *range, *unused;
static struct slot *slots, *free_slots[CLASSES];
static size_t page, slot_count, most_slots, unguarded, unwinds;
static enum { NEW, GUARDING, OFF } state;
static char locked;
static __thread char unwinding __attribute__((tls_model("initial-exec")));

static void lock(void) {
    while (__atomic_test_and_set(&locked, __ATOMIC_ACQUIRE)) sched_yield();
}

static void unlock(void) { __atomic_clear(&locked, __ATOMIC_RELEASE); }

static void *reserve(size_t size, int protection) {
    void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static size_t most_mappings(void) {
    char text[32] = "";
    int file = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 65530;
    ssize_t size = read(file, text, sizeof text - 1);
    close(file);
    return size > 0 ? strtoul(text, NULL, 10) : 65530;
}

static int starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static int is_of_the_image(const char *path) {
    if (starts_with(path, "/usr/")) return !starts_with(path, "/usr/local/");
    return starts_with(path, "/bin/") || starts_with(path, "/lib") || starts_with(path, "/lab/");
}

static void start(void) {
    static char word[PATH_MAX + 2];
    state = OFF;
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 1) strcpy(program, "/unknown");
    const char *name = strrchr(program, '/') + 1;
    stpcpy(stpcpy(stpcpy(word, " "), name), " ");
    if (is_of_the_image(program) && strstr(TOOLS, word)) return;
    page = sysconf(_SC_PAGESIZE);
    /* A quarter of the mappings are left for libraries, stacks and the program's own. */
    most_slots = most_mappings() * 3 / 8;
    most_slots = most_slots < MOST_SLOTS ? most_slots : MOST_SLOTS;
    slots = reserve(most_slots * sizeof *slots, PROT_READ | PROT_WRITE);
    if (!slots || !(range = unused = reserve(RANGE, PROT_NONE))) return;
    state = GUARDING;
    watch_faults();
    int is_command = starts_with(program, "/usr/bin/") || starts_with(program, "/bin/");
    if (!is_command || starts_with(name, "python") || starts_with(name, "perl")) record("guarded\n");
    /* The lab's harnesses load a build's libraries. */
    if (!is_of_the_image(program) || starts_with(program, "/lab/in/")) record("own\n");
}

static int is_ours(const void *block) { return range && (uintptr_t)block - (uintptr_t)range < RANGE; }

struct slot *slot_near(const char *address) {
    size_t low = 0, high = __atomic_load_n(&slot_count, __ATOMIC_ACQUIRE);
    if (!is_ours(address) || !high || address >= slots[high - 1].end + page) return NULL;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(address < slots[middle].start - page ? &high : &low) = middle;
    }
    return &slots[low];
}

/* Rounds `pages` up to one of four sizes for each doubling, and returns that size's number. */
static int size_class(size_t *pages) {
    int shift = 0;
    for (; *pages > 8; shift++) *pages = (*pages + 1) / 2;
    int number = 4 * shift + *pages;
    *pages <<= shift;
    return number;
}

static struct slot *take_slot(size_t bytes, int *is_new) {
    size_t pages = bytes ? (bytes + page - 1) / page : 1;
    int number = size_class(&pages);
    struct slot *slot = free_slots[number];
    if (slot) return free_slots[number] = slot->next_free, slot;
    /* Small blocks are the many, and must not use up the slots that the arrays need. */
    if (slot_count >= (bytes < 64 ? most_slots / 2 : pages == 1 ? most_slots / 4 * 3 : most_slots)) return NULL;
    if ((pages + 2) * page > (size_t)(range + RANGE - unused)) return NULL;
    if (mprotect(unused + page, pages * page, PROT_READ | PROT_WRITE)) return NULL;
    slot = &slots[slot_count];
    *slot = (struct slot){.start = unused + page, .end = unused + (pages + 1) * page, .size_class = number};
    slot->low = slot->start, slot->high = slot->end;
    unused = slot->end + page;
    __atomic_store_n(&slot_count, slot_count + 1, __ATOMIC_RELEASE);
    return *is_new = 1, slot;
}

static size_t padding(const struct slot *slot) {
    size_t size = slot->high - slot->block - slot->size;
    return !AT_END ? 0 : size < WATCHED_PADDING ? size : WATCHED_PADDING;
}

static void check_padding(const struct slot *slot) {
    const char *end = slot->block + slot->size;
    for (size_t at = 0, size = padding(slot); at < size; at++)
        if ((unsigned char)end[at] != PADDING) report_padding(slot, end + at);
}

/* Leaves only the pages from `low` to `high` mapped. */
static void narrow(struct slot *slot, char *low, char *high) {
    if (low > slot->start && !mprotect(slot->start, low - slot->start, PROT_NONE)) slot->low = low;
    if (high < slot->end && !mprotect(high, slot->end - high, PROT_NONE)) slot->high = high;
}

/* NULL if the block has to come from the C library. */
static void *guarded(size_t size, size_t alignment, int zeroed, void *caller) {
    if (state == OFF || size >= RANGE / 4 || alignment >= RANGE / 4 || alignment & (alignment - 1)) return NULL;
    int error = errno, is_new = 0;
    size_t least = EXACT && size % NATURAL ? size & -size : NATURAL;
    alignment = alignment > least ? alignment : least;
    lock();
    if (state == NEW) start();
    struct slot *slot = state == OFF ? NULL : take_slot(size + (alignment > page ? alignment : 0), &is_new);
    /* The first is recorded at once, since the process may end without running destructors. */
    if (state == GUARDING && !slot && !unguarded++) record("unguarded\t1\n");
    int unwound = slot && !unwinding && (size >= page || unwinds++ < UNWINDS);
    unlock();
    if (!slot) return errno = error, NULL;
    uintptr_t block = (uintptr_t)(AT_END ? slot->end - size : slot->start + alignment - 1) & -alignment;
    slot->block = (char *)block, slot->size = size;
    if (alignment > page) narrow(slot, slot->block, slot->block + ((size + page - 1) & -page));
    slot->allocated_at[0] = caller, slot->allocated_at[1] = NULL;
    if (unwound) unwinding = 1, unwind(slot->allocated_at, FRAMES, caller), unwinding = 0;
    if (zeroed && !is_new) memset(slot->block, 0, size);
    memset(slot->block + size, PADDING, padding(slot));
    __atomic_store_n(&slot->live, 1, __ATOMIC_RELEASE);
    errno = error;
    return slot->block;
}

static struct slot *slot_of(void *block) {
    struct slot *slot = slot_near(block);
    if (slot && slot->live && slot->block == block) return slot;
    dprintf(2, "free(): invalid pointer, or double free\n");
    abort();
}

void free(void *block) {
    if (!is_ours(block)) return __libc_free(block);
    struct slot *slot = slot_of(block);
    int error = errno;
    check_padding(slot);
    lock();
    slot->live = 0;
    if (slot->size >= LARGE) madvise(slot->start, slot->end - slot->start, MADV_DONTNEED);
    int is_whole = slot->low == slot->start && slot->high == slot->end;
    if (is_whole || !mprotect(slot->start, slot->end - slot->start, PROT_READ | PROT_WRITE)) {
        slot->low = slot->start, slot->high = slot->end;
        slot->next_free = free_slots[slot->size_class], free_slots[slot->size_class] = slot;
    }
    unlock();
    errno = error;
}

#define CALLER __builtin_return_address(0)

void *malloc(size_t size) { return guarded(size, 0, 0, CALLER) ?: __libc_malloc(size); }

void *calloc(size_t count, size_t each) {
    size_t size;
    void *block = __builtin_mul_overflow(count, each, &size) ? NULL : guarded(size, 0, 1, CALLER);
    return block ?: __libc_calloc(count, each);
}

void *realloc(void *old, size_t size) {
    if (old && !is_ours(old)) return __libc_realloc(old, size);
    if (old && !size) return free(old), NULL;
    size_t had = old ? slot_of(old)->size : 0;
    void *block = guarded(size, 0, 0, CALLER) ?: __libc_malloc(size);
    if (block && old) memcpy(block, old, had < size ? had : size), free(old);
    return block;
}

static void *aligned(size_t alignment, size_t size, void *caller) {
    return guarded(size, alignment, 0, caller) ?: __libc_memalign(alignment, size);
}

void *memalign(size_t alignment, size_t size) { return aligned(alignment, size, CALLER); }
void *aligned_alloc(size_t alignment, size_t size) { return aligned(alignment, size, CALLER); }
void *valloc(size_t size) { return aligned(getpagesize(), size, CALLER); }

int posix_memalign(void **result, size_t alignment, size_t size) {
    if (!alignment || alignment & (alignment - 1) || alignment % sizeof(void *)) return EINVAL;
    void *block = aligned(alignment, size, CALLER);
    return block ? *result = block, 0 : ENOMEM;
}

size_t malloc_usable_size(void *block) {
    static size_t (*next)(void *);
    if (is_ours(block)) return slot_of(block)->size;
    if (!next) next = dlsym(RTLD_NEXT, "malloc_usable_size");
    return next(block);
}

static void in_child(void) { unguarded = 0, unlock(); }

__attribute__((constructor)) static void at_start(void) { pthread_atfork(lock, unlock, in_child); }

static int is_own_library(struct dl_phdr_info *module, size_t size, void *unused) {
    return strchr(module->dlpi_name, '/') && !is_of_the_image(module->dlpi_name);
}

void record_unguarded(void) {
    char line[64];
    if (unguarded > 1) snprintf(line, sizeof line, "unguarded\t%zu\n", unguarded - 1), record(line), unguarded = 1;
}

__attribute__((destructor)) static void at_exit(void) {
    record_unguarded();
    if (state == GUARDING && is_of_the_image(program) && dl_iterate_phdr(is_own_library, NULL)) record("own\n");
    lock();
    for (size_t at = 0; at < slot_count; at++)
        if (__atomic_load_n(&slots[at].live, __ATOMIC_ACQUIRE)) check_padding(&slots[at]);
    unlock();
}
