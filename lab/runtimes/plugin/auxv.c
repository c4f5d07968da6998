/* The auxiliary vector is put on a page of its own. Once the loader has read it, the page is dropped from the
 * page table, so it is back there at the end only if the program has read it too.
 */
#include "plugin.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static char *page;

uintptr_t move_auxv(uintptr_t stack) {
    uint64_t *word = (uint64_t *)stack + 1;
    for (int lists = 2; lists; word++) lists -= !*word; /* The arguments, and the environment. */
    size_t head = (uintptr_t)word - stack, size = getpagesize();
    bool has_loader = false;
    for (; word[0] != AT_NULL; word += 2) has_loader |= word[0] == AT_BASE && word[1];
    char *own = (char *)(stack & -size) - size;
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED; /* A private page would lose its content. */
    if (!has_loader || mmap(own, size, PROT_READ | PROT_WRITE, flags, -1, 0) != own) return 0;
    page = own;
    return (uintptr_t)memmove((void *)((uintptr_t)(page - head) & -16), (void *)stack, (uintptr_t)(word + 2) - stack);
}

void watch_auxv(void) {
    if (page) madvise(page, getpagesize(), MADV_DONTNEED);
}

bool auxv_was_read(void) {
    if (!page) return false;
    uint64_t entry = -1;
    int table = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    bool is_known = pread(table, &entry, sizeof entry, (uintptr_t)page / getpagesize() * sizeof entry) > 0;
    close(table);
    return !is_known || entry >> 63;
}
