/* QEMU maps a program's files as they are, so the kernel's list of mappings names the file of any code. */
#include "plugin.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct known {
    struct region region;
    GHashTable *entries; /* By offset in the file. */
    struct origins *origins;
    bool is_of_image;
};
static GArray *regions;
bool needs_origins, watches_kernels;

static void add_entry(GHashTable *entries, const Elf64_Ehdr *elf, uint64_t address, enum entry entry) {
    const Elf64_Phdr *segments = (void *)elf + elf->e_phoff;
    for (const Elf64_Phdr *one = segments; one < segments + elf->e_phnum; one++)
        if (one->p_type == PT_LOAD && address - one->p_vaddr < one->p_filesz)
            g_hash_table_insert(entries, (void *)(address - one->p_vaddr + one->p_offset), (void *)entry);
}

static bool read_entries(GHashTable *entries, const Elf64_Ehdr *elf, size_t size) {
    const Elf64_Shdr *sections = (void *)elf + elf->e_shoff, *end = sections + elf->e_shnum;
    if (!fits(elf->e_shoff, elf->e_shnum * sizeof *sections, size) ||
        !fits(elf->e_phoff, elf->e_phnum * sizeof(Elf64_Phdr), size))
        return false;
    for (const Elf64_Shdr *section = sections; section < end; section++) {
        const void *first = (void *)elf + section->sh_offset, *last = first + section->sh_size;
        if (!fits(section->sh_offset, section->sh_size, size)) continue;
        for (const Elf64_Rela *one = first; section->sh_type == SHT_RELA && (void *)(one + 1) <= last; one++)
            if (ELF64_R_TYPE(one->r_info) == R_AARCH64_IRELATIVE) add_entry(entries, elf, one->r_addend, RESOLVER);
        if (section->sh_type != SHT_DYNSYM || section->sh_link >= elf->e_shnum) continue;
        for (const Elf64_Sym *one = first; (void *)(one + 1) <= last; one++) {
            uint64_t name = sections[section->sh_link].sh_offset + one->st_name;
            if (ELF64_ST_TYPE(one->st_info) == STT_GNU_IFUNC) add_entry(entries, elf, one->st_value, RESOLVER);
            else if (one->st_value && fits(name, 10, size) && !memcmp((void *)elf + name, "getauxval", 10))
                add_entry(entries, elf, one->st_value, GETAUXVAL);
        }
    }
    return elf->e_shnum > 0;
}

/* Their own assembly keeps to conventions of its own, and is not what is tested. */
static bool is_system_library(const char *name) {
    static const char *const NAMES[] = {"libc.so*", "libm.so*", "libgcc_s*", "libffi*", "lib*san.so*"};
    for (int index = 0; index < G_N_ELEMENTS(NAMES); index++)
        if (g_pattern_match_simple(NAMES[index], name)) return true;
    return false;
}

/* The entries stay NULL if the file does not tell, and so any of its functions may be a resolver. */
static void read_file(struct known *known, const char *path) {
    struct stat status = {0};
    known->is_of_image = g_str_has_prefix(path, "/usr/lib/") || g_str_has_prefix(path, "/usr/bin/");
    int file = open(path, O_RDONLY | O_CLOEXEC);
    fstat(file, &status);
    const Elf64_Ehdr *elf = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (elf == MAP_FAILED) return;
    known->entries = g_hash_table_new(NULL, NULL);
    bool is_elf = status.st_size >= sizeof *elf && !memcmp(elf->e_ident, ELFMAG, SELFMAG);
    if (is_elf && !read_entries(known->entries, elf, status.st_size)) g_clear_pointer(&known->entries, g_hash_table_unref);
    else if (is_elf && needs_origins && !is_system_library(known->region.name) && (watches_kernels || !known->is_of_image))
        known->origins = read_origins(elf, status.st_size);
    munmap((void *)elf, status.st_size);
}

static struct known *known_at(uintptr_t address) {
    for (unsigned index = regions ? regions->len : 0; index--;) {
        struct known *one = &g_array_index(regions, struct known, index);
        if (one->region.start <= address && address < one->region.end) return one;
    }
    return NULL;
}

struct region region_at(uintptr_t address) {
    struct known *known = known_at(address), new = {0};
    if (known) return known->region;
    struct region *found = &new.region;
    char line[4400], sharing = 0;
    FILE *maps = fopen("/proc/thread-self/maps", "re");
    while (maps && address >= found->end && fgets(line, sizeof line, maps))
        sscanf(line, "%lx-%lx %*3s%c %lx", &found->start, &found->end, &sharing, &found->offset);
    if (maps) fclose(maps);
    if (address < found->start || address >= found->end) return lose_record(), (struct region){address, address};
    char *path = strchr(g_strchomp(line), '/');
    if (path && !g_str_has_prefix(path, "/memfd:") && !g_str_has_prefix(path, "/dev/"))
        found->file = key_of(path), found->name = g_intern_string(strrchr(path, '/') + 1), read_file(&new, path);
    found->is_shared = sharing == 's';
    if (!regions) regions = g_array_new(false, false, sizeof new);
    g_array_append_val(regions, new);
    return *found;
}

void forget_regions(uintptr_t start, size_t size) {
    for (unsigned index = regions ? regions->len : 0; index--;) {
        struct known *one = &g_array_index(regions, struct known, index);
        if (start >= one->region.end || start + size <= one->region.start) continue;
        g_clear_pointer(&one->entries, g_hash_table_unref);
        g_clear_pointer(&one->origins, free_origins);
        g_array_remove_index(regions, index);
    }
}

enum entry entry_at(uintptr_t address) {
    struct known *one = known_at(address);
    if (!one || !one->region.file) return ORDINARY;
    if (!one->entries) return RESOLVER;
    return (uintptr_t)g_hash_table_lookup(one->entries, (void *)(address - one->region.start + one->region.offset));
}

struct place place_of(uint64_t address) {
    struct region region = region_at(address + host_offset);
    return (struct place){region.file, region.file ? address + host_offset - region.start + region.offset : 0, region.name ?: ""};
}

struct source source_at(uintptr_t address) {
    struct region region = region_at(address);
    struct known *one = known_at(address);
    if (!region.file || !one->origins) return (struct source){region.file ? SYSTEM : KERNEL};
    struct source source = source_in(one->origins, address - region.start + region.offset);
    if (one->is_of_image || address - source.into + source.function_size > region.end) source.function_size = source.into = 0;
    return source;
}
