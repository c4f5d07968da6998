/* Tell hand-written code from compiled code. Compilers give each function an unwind entry, and name their
 * source in the symbol table. Assemblers do neither unless asked, and the linker then names the object file.
 */
#include "plugin.h"

struct span { uint64_t start, end, value; };
struct origins {
    GArray *sections; /* By offset in the file, with their addresses. */
    GArray *fixed;    /* These and the rest are by address. The value is an origin. */
    GArray *objects;  /* Each runs up to the next. The value is an index of `writers`. */
    GArray *unwound;
    GByteArray *writers;
};
enum writer { UNKNOWN, ASSEMBLER, COMPILER, COMPILER_WITHOUT_TABLES };

static void add(GArray *spans, uint64_t start, uint64_t end, uint64_t value) {
    g_array_append_vals(spans, &(struct span){start, end, value}, 1);
}

static int by_start(const void *one, const void *other) {
    uint64_t first = *(uint64_t *)one, second = *(uint64_t *)other;
    return (first > second) - (first < second);
}

static const struct span *find(GArray *spans, uint64_t place) {
    const struct span *all = (void *)spans->data;
    size_t low = 0, high = spans->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (all[middle].start <= place) low = middle + 1;
        else high = middle;
    }
    return low && place < all[low - 1].end ? &all[low - 1] : NULL;
}

/* Every linker writes a function's address as a 32-bit offset from the field. */
static void read_unwind_table(struct origins *origins, const void *table, const Elf64_Shdr *section) {
    struct { uint32_t length, common; int32_t distance; uint32_t size; } entry;
    for (uint64_t at = 0; at + sizeof entry <= section->sh_size; at += 4ul + entry.length) {
        memcpy(&entry, table + at, sizeof entry);
        uint64_t start = section->sh_addr + at + 8 + entry.distance;
        if (entry.length && entry.common && entry.size) add(origins->unwound, start, start + entry.size, 0);
    }
    g_array_sort(origins->unwound, by_start);
}

/* An object's local symbols follow its name, and `$x` marks the start of each piece of its code. */
static void read_objects(struct origins *origins, const Elf64_Sym *symbols, size_t count, const char *names, size_t size) {
    for (const Elf64_Sym *one = symbols; one < symbols + count && ELF64_ST_BIND(one->st_info) == STB_LOCAL; one++) {
        const char *name = one->st_name < size ? names + one->st_name : "", *ending = strrchr(name, '.') ?: "";
        guint8 *writer = &origins->writers->data[origins->writers->len - 1];
        if (ELF64_ST_TYPE(one->st_info) == STT_FILE) {
            bool is_assembly = g_strv_contains((const char *[]){".o", ".s", ".S", ".sx", ".asm", NULL}, ending);
            g_byte_array_append(origins->writers, &(guint8){is_assembly ? ASSEMBLER : COMPILER_WITHOUT_TABLES}, 1);
        } else if (!strcmp(name, "$x") || g_str_has_prefix(name, "$x.")) {
            add(origins->objects, one->st_value, -1, origins->writers->len - 1);
            if (*writer == COMPILER_WITHOUT_TABLES && find(origins->unwound, one->st_value)) *writer = COMPILER;
        } else if (g_str_has_prefix(name, "OUTLINED_FUNCTION_")) { /* Clang passes these any register. */
            add(origins->fixed, one->st_value, one->st_value + one->st_size, COMPILED);
        }
    }
    g_array_sort(origins->objects, by_start);
}

struct origins *read_origins(const Elf64_Ehdr *elf, size_t size) {
    struct origins *origins = g_new(struct origins, 1);
    for (GArray **spans = &origins->sections; spans <= &origins->unwound; spans++)
        *spans = g_array_new(false, false, sizeof(struct span));
    origins->writers = g_byte_array_append(g_byte_array_new(), &(guint8){UNKNOWN}, 1);
    const Elf64_Shdr *sections = (void *)elf + elf->e_shoff, *end = sections + elf->e_shnum, *symbols = NULL;
    const Elf64_Shdr *titles = sections + MIN(elf->e_shstrndx, elf->e_shnum - 1);
    if (!fits(titles->sh_offset, titles->sh_size, size)) return origins;
    for (const Elf64_Shdr *one = sections; one < end; one++) {
        if (!fits(one->sh_offset, one->sh_size, size) || one->sh_name >= titles->sh_size) continue;
        const char *name = (char *)elf + titles->sh_offset + one->sh_name;
        if (one->sh_type == SHT_SYMTAB && one->sh_link < elf->e_shnum) symbols = one;
        if (!strcmp(name, ".eh_frame")) read_unwind_table(origins, (void *)elf + one->sh_offset, one);
        if (!(one->sh_flags & SHF_EXECINSTR)) continue;
        add(origins->sections, one->sh_offset, one->sh_offset + one->sh_size, one->sh_addr);
        bool is_stub = g_str_has_prefix(name, ".plt") || !strcmp(name, ".iplt");
        if (is_stub || !strcmp(name, ".init") || !strcmp(name, ".fini"))
            add(origins->fixed, one->sh_addr, one->sh_addr + one->sh_size, is_stub ? STUB : SYSTEM);
    }
    const Elf64_Shdr *names = symbols ? sections + symbols->sh_link : NULL;
    if (names && fits(names->sh_offset, names->sh_size, size))
        read_objects(origins, (void *)elf + symbols->sh_offset, symbols->sh_size / sizeof(Elf64_Sym),
                     (char *)elf + names->sh_offset, names->sh_size);
    if (elf->e_entry) add(origins->fixed, elf->e_entry, elf->e_entry + 4, SYSTEM);
    g_array_sort(origins->sections, by_start), g_array_sort(origins->fixed, by_start);
    return origins;
}

void free_origins(struct origins *origins) {
    for (GArray **spans = &origins->sections; spans <= &origins->unwound; spans++) g_array_unref(*spans);
    g_byte_array_unref(origins->writers);
    g_free(origins);
}

struct source source_in(const struct origins *origins, uint64_t offset) {
    const struct span *section = find(origins->sections, offset);
    if (!section) return (struct source){SYSTEM};
    uint64_t address = offset - section->start + section->value;
    const struct span *fixed = find(origins->fixed, address), *object = find(origins->objects, address);
    const struct span *function = find(origins->unwound, address);
    if (fixed) return (struct source){fixed->value};
    enum writer writer = object ? origins->writers->data[object->value] : UNKNOWN;
    if (writer == ASSEMBLER || (!function && writer != COMPILER_WITHOUT_TABLES)) return (struct source){KERNEL};
    return (struct source){COMPILED, function ? function->end - function->start : 0, function ? address - function->start : 0, object != NULL};
}
