/* Count how often each block runs, by one inline addition, and write the totals when the process ends.
 *
 *   work CASE STAMP FILE OFFSET SIZE CALLS INSTRUCTIONS VECTOR_INSTRUCTIONS...
 *
 * A line is a compiled function's, or else a block's, with no size. A file's blocks that hardly ran share the line
 * at the offset 0. STAMP keeps two processes' equal lines apart.
 */
#include "plugin.h"
#include <time.h>

enum { PER_BOARD = 4096, KINDS = 3, LEAST = 200, LEAST_SHARE = 100000 };

struct block {
    uint64_t file, offset, size; /* Its function's, if that is known. */
    bool is_entry;
    uint16_t instructions[1 + KINDS]; /* All, then those of each kind in checks/machinecode/work.py. */
};
static GArray *blocks;
static GPtrArray *boards;
static int (*kind_of)(const uint8_t *code);

static int on_aarch64(const uint8_t *code) {
    uint32_t word;
    memcpy(&word, code, sizeof word);
    if ((word & 0x1E000000) == 0x04000000) return 2;
    if ((word & 0x9E000000) == 0x80000000) return 3;
    bool moves_whole_register = (word & 0xFE800000) == 0x3C800000 || (word & 0xFE000000) == 0xAC000000;
    return (word & 0x9C000000) == 0x0C000000 || moves_whole_register;
}

static int on_riscv64(const uint8_t *code) {
    int opcode = code[0] & 0x7F, width = code[1] >> 4 & 7;
    return opcode == 0x57 || ((opcode == 0x07 || opcode == 0x27) && (!width || width > 4));
}

/* Maps and prefixes are numbered as in VEX. Arithmetic on one float uses the same registers, and is no vector work. */
static int on_x86_64(const uint8_t *code) {
    int map = 1, prefix = 0, is_wide = 0;
    for (int at = 0; at < 8 && ((*code & 0xF0) == 0x40 || memchr("\x26\x2E\x36\x3E\x64\x65\x66\x67\xF2\xF3", *code, 10)); at++, code++)
        prefix = *code == 0x66 ? 1 : *code == 0xF3 ? 2 : *code == 0xF2 ? 3 : prefix;
    if (*code == 0xC4 || *code == 0xC5) {
        if (*code++ == 0xC4) map = *code++ & 31;
        prefix = *code & 3, is_wide = *code++ >> 2 & 1;
    } else if (*code++ != 0x0F) {
        return 0;
    } else if (*code == 0x38 || *code == 0x3A) {
        map = *code++ == 0x38 ? 2 : 3;
    }
    int opcode = *code;
    bool is_vector;
    if (map == 1 && prefix > 1) is_vector = memchr("\x12\x16\x5B\x6F\x70\x7C\x7D\x7F\xD0\xE6\xF0", opcode, 11);
    else if (map == 1)
        is_vector = ((opcode & 0xF8) == 0x10 || (opcode >= 0x50 && opcode < 0x80) || opcode >= 0xD0 || memchr("\x28\x29\x2B\xC2\xC4\xC5\xC6", opcode, 7)) &&
                    !memchr("\x6E\x77\x7E\xD6", opcode, 4);
    else is_vector = opcode < 0xF0 && !(map == 2 ? opcode >= 0x99 && opcode < 0xC0 && (opcode & 9) == 9 : opcode == 0x0A || opcode == 0x0B);
    return is_vector ? 1 + is_wide : 0;
}

static qemu_plugin_u64 counter_of(size_t index) {
    return (qemu_plugin_u64){boards->pdata[index / PER_BOARD], index % PER_BOARD * sizeof(uint64_t)};
}

void count_block(struct qemu_plugin_tb *block) {
    struct place place = place_of(qemu_plugin_tb_vaddr(block));
    struct source source = source_at(qemu_plugin_tb_vaddr(block) + host_offset);
    struct block new = {place.file, place.offset - source.into, source.function_size, source.function_size && !source.into,
                        {qemu_plugin_tb_n_insns(block)}};
    for (size_t index = 0; kind_of && index < new.instructions[0]; index++) {
        uint8_t code[16] = {0};
        qemu_plugin_insn_data(qemu_plugin_tb_get_insn(block, index), code, sizeof code);
        int kind = kind_of(code);
        new.instructions[kind] += kind > 0;
    }
    if (blocks->len % PER_BOARD == 0) g_ptr_array_add(boards, qemu_plugin_scoreboard_new(PER_BOARD * sizeof(uint64_t)));
    qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, QEMU_PLUGIN_INLINE_ADD_U64, counter_of(blocks->len), 1);
    g_array_append_val(blocks, new);
}

void count_from_zero(void) {
    for (unsigned index = 0; boards && index < boards->len; index++)
        for (int cpu = 0; cpu < qemu_plugin_num_vcpus(); cpu++)
            memset(qemu_plugin_scoreboard_find(boards->pdata[index], cpu), 0, PER_BOARD * sizeof(uint64_t));
}

struct line { uint64_t file, offset, size, calls, sums[1 + KINDS]; };

static guint hash_of(const void *line) { return ((struct line *)line)->file + ((struct line *)line)->offset; }
static gboolean is_same(const void *one, const void *other) { return !memcmp(one, other, offsetof(struct line, size)); }

void write_work(void) {
    if (!blocks) return;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t stamp = now.tv_sec * 1000000000ul + now.tv_nsec, total = 0;
    take_lock();
    const struct block *all = (void *)blocks->data;
    g_autofree uint64_t *runs = g_new(uint64_t, blocks->len);
    for (size_t index = 0; index < blocks->len; index++)
        total += all[index].instructions[0] * (runs[index] = qemu_plugin_u64_sum(counter_of(index)));
    g_autoptr(GHashTable) lines = g_hash_table_new_full(hash_of, is_same, g_free, NULL);
    for (size_t index = 0; index < blocks->len; index++) {
        const struct block *one = &all[index];
        bool is_small = !one->size && runs[index] * one->instructions[0] < MAX(LEAST, total / LEAST_SHARE);
        struct line key = {one->file, is_small ? 0 : one->offset, one->size}, *line = g_hash_table_lookup(lines, &key);
        if (!line) g_hash_table_add(lines, line = g_memdup2(&key, sizeof key));
        line->calls += runs[index] * one->is_entry;
        for (int kind = 0; kind <= KINDS; kind++) line->sums[kind] += runs[index] * one->instructions[kind];
    }
    GHashTableIter next;
    g_hash_table_iter_init(&next, lines);
    for (struct line *one; g_hash_table_iter_next(&next, (void **)&one, NULL);)
        if (*one->sums)
            add_line("work %lx %lx %lx %lx %lx %lx %lx %lx %lx %lx", own_case, ++stamp, one->file, one->offset, one->size,
                     one->calls, one->sums[0], one->sums[1], one->sums[2], one->sums[3]);
    count_from_zero(); /* An exec may fail, and the process go on. */
    drop_lock();
}

void start_counting(const char *arch) {
    kind_of = !strcmp(arch, "aarch64") ? on_aarch64 : !strcmp(arch, "x86_64") ? on_x86_64 : !strcmp(arch, "riscv64") ? on_riscv64 : NULL;
    blocks = g_array_new(false, false, sizeof(struct block)), boards = g_ptr_array_new();
}
