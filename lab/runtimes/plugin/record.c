/* The record is mapped, so it takes none of the program's descriptors, and a crash loses none of it. */
#include "plugin.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST = 1 << 30, STEP = 1 << 18 };

static struct { uint64_t used, room, lost; char lines[]; } *record;
static char *path;

static bool grow(uint64_t size) {
    struct rlimit limit;
    size = (size / STEP + 1) * STEP;
    /* To pass the program's own limit would kill it. */
    if (size > MOST || getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < size) return false;
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    bool is_done = !posix_fallocate(file, 0, size);
    if (is_done && !record) {
        void *mapped = mmap(NULL, MOST, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if ((is_done = mapped != MAP_FAILED)) record = mapped;
    }
    close(file);
    if (is_done && record->room < size) record->room = size;
    return is_done;
}

bool open_record(const char *folder) {
    path = g_strconcat(folder, "/record", NULL);
    if (grow(0)) return true;
    mkdir(g_strconcat(folder, "/lost", NULL), 0777);
    return false;
}

void lose_record(void) { record->lost = 1; }

void add_line(const char *format, ...) {
    char line[8192];
    va_list values;
    va_start(values, format);
    size_t size = vsnprintf(line + 1, sizeof line - 2, format, values);
    va_end(values);
    size = MIN(size, sizeof line - 3) + 2;
    line[0] = line[size - 1] = '\n'; /* The line before may be that of a process which was killed. */
    uint64_t at = __atomic_fetch_add(&record->used, size, __ATOMIC_RELAXED), end = sizeof *record + at + size;
    if (!record->lost && (end <= record->room || grow(end))) memcpy(record->lines + at, line, size);
    else lose_record();
}

uint64_t key_of(const char *name) {
    uint64_t key = 0xcbf29ce484222325; /* FNV-1a */
    for (const char *next = name; *next; next++) key = (key ^ (uint8_t)*next) * 0x100000001b3;
    g_autofree char *one_line = g_strdelimit(g_strdup(name), "\n", ' ');
    add_line("name %" PRIx64 " %s", key, one_line);
    return key;
}
