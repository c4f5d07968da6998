/* Tell whether a host tool would do what its twin, the target's own program, would do. */
#define _GNU_SOURCE
#include "twins.h"
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_FOLDERS = 1024, MOST_LIBRARIES = 256 };

/* Where a host tool's libraries are: in a foreign root, and in one of the machine's own architecture. */
#ifdef __x86_64__
static const char *const LIBRARIES[] = {"/lab/host/usr/lib/machine", "/usr/lib/x86_64-linux-gnu"};
static const char TRIPLET_START[] = "x86_64-";
#else
static const char *const LIBRARIES[] = {"/lab/host/usr/lib/machine_", "/usr/lib/aarch64-linux-gnu"};
static const char TRIPLET_START[] = "aarch64-";
#endif

static int starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* The loader itself answers these, or loads more for them. */
static int asks_the_loader(void) {
    static const char *const names[] = {"LD_SHOW_AUXV", "LD_TRACE_LOADED_OBJECTS", "LD_DEBUG", "LD_AUDIT", NULL};
    for (const char *const *name = names; *name; name++)
        if (getenv(*name)) return 1;
    return 0;
}

/* Only the target's program can load a library that the scenario preloads, unless that has a twin too. */
static int preloads_a_library(void) {
    const char *preload = getenv("LD_PRELOAD");
    char twin[PATH_MAX];
    if (!preload || !*preload || starts_with(preload, "/lab/")) return 0;
    snprintf(twin, sizeof twin, "/lab/host/preloadable/%s", preload);
    return access(twin, F_OK) != 0;
}

static char *mapped(const char *path, size_t *size) {
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    char *data = fstat(file, &status) ? MAP_FAILED : mmap(NULL, *size = status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return data == MAP_FAILED ? NULL : data;
}

/* A tool may print the triplet that it was built for beside its version, and its own process shows its kind. */
static int asks_about_itself(const char *tool, char **arg) {
    if (arg[0] && !arg[1] && (!strcmp(arg[0], "--version") || !strcmp(arg[0], "-v") || !strcmp(arg[0], "--help"))) {
        /* GCC and binutils hold the machine's triplet, but their version names only their target. */
        if (!strcmp(arg[0], "--version") && strstr(tool, "-linux-gnu")) return 0;
        size_t size;
        char *data = mapped(tool, &size);
        return data && memmem(data, size, TRIPLET_START, strlen(TRIPLET_START));
    }
    for (; *arg; arg++)
        if (starts_with(*arg, "/proc/self/") && !starts_with(*arg, "/proc/self/fd")) return 1;
    return 0;
}

static int loads_a_plugin(char **arg) {
    for (; *arg; arg++)
        if (starts_with(*arg, "-fplugin=") || starts_with(*arg, "-fpass-plugin=")) return 1;
    return 0;
}

/* Add to `names` the libraries that an ELF file of the machine's needs. */
static int add_needed(const char *path, const char **names, int count) {
    size_t size;
    char *data = mapped(path, &size);
    if (!data || memcmp(data, ELFMAG, SELFMAG)) return count;
    Elf64_Ehdr *header = (Elf64_Ehdr *)data;
    Elf64_Shdr *sections = (Elf64_Shdr *)(data + header->e_shoff);
    for (Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        if (section->sh_type != SHT_DYNAMIC) continue;
        for (Elf64_Dyn *entry = (Elf64_Dyn *)(data + section->sh_offset); entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag != DT_NEEDED) continue;
            const char *name = data + sections[section->sh_link].sh_offset + entry->d_un.d_val;
            int known = 0;
            for (int i = 0; i < count; i++) known |= !strcmp(names[i], name);
            if (!known && count < MOST_LIBRARIES) names[count++] = name;
        }
    }
    return count;
}

/* Whether $LD_LIBRARY_PATH replaces one of the tool's libraries, which a host tool would pass by. */
static int has_a_library_replaced(const char *tool) {
    const char *names[MOST_LIBRARIES], *setting = getenv("LD_LIBRARY_PATH");
    char *folders[MOST_FOLDERS], path[PATH_MAX], *rest = setting && *setting ? strdup(setting) : NULL;
    int folder_count = 0;
    for (char *folder; folder_count < MOST_FOLDERS && (folder = strsep(&rest, ":;"));)
        if (!starts_with(folder, "/usr/lib") && !starts_with(folder, "/lib") && !access(*folder ? folder : ".", F_OK))
            folders[folder_count++] = *folder ? folder : ".";
    for (int i = 0, count = folder_count ? add_needed(tool, names, 0) : 0; i < count; i++) {
        for (int folder = 0; folder < folder_count; folder++) {
            snprintf(path, sizeof path, "%s/%s", folders[folder], names[i]);
            if (!access(path, F_OK)) return 1;
        }
        snprintf(path, sizeof path, "%s/%s", LIBRARIES[access(LIBRARIES[0], F_OK) != 0], names[i]);
        count = add_needed(path, names, count);
    }
    return 0;
}

int can_stand_in(const char *tool, char **arg) {
    return !access(tool, X_OK) && !asks_the_loader() && !preloads_a_library() && !asks_about_itself(tool, arg) &&
           !loads_a_plugin(arg) && !has_a_library_replaced(tool);
}
