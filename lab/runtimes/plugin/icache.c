/* Keep what an aarch64 core's instruction cache may hold of generated code. QEMU itself notices every write, and
 * translates the block again; a real core may run the old code until `ic ivau` has named its line.
 *
 *   stale CASE CALLERS_PLACE
 */
#include "plugin.h"

enum { PAGE = 4096, WORDS = PAGE / 4, LINE = 64 };

static GHashTable *pages; /* By address. A word of 0 was never fetched: that is no instruction. */

static uint32_t *cached_word(uint64_t address) {
    if (!pages) pages = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    uint32_t *page = g_hash_table_lookup(pages, (void *)(address & -PAGE));
    if (!page) g_hash_table_insert(pages, (void *)(address & -PAGE), page = g_new0(uint32_t, WORDS));
    return page + address % PAGE / 4;
}

static gboolean is_within(void *page, void *unused, void *range) {
    return (uint64_t)page - ((uint64_t *)range)[0] < ((uint64_t *)range)[1];
}

void forget_code(uint64_t start, size_t size) {
    if (!pages) return;
    if (size / PAGE > g_hash_table_size(pages)) g_hash_table_foreach_remove(pages, is_within, (uint64_t[]){start, size});
    else for (uint64_t page = start; page < start + size; page += PAGE) g_hash_table_remove(pages, (void *)page);
}

/* The line may be fetched again at once, so a flush before the write does not help. */
static void on_flush(unsigned cpu, void *number) {
    uint64_t line = low_bits((uintptr_t)number) & -LINE;
    take_lock();
    copy(cached_word(line), line, LINE);
    drop_lock();
}

static void on_stale_block(unsigned cpu, void *is_told) {
    if (*(bool *)is_told) return;
    *(bool *)is_told = true;
    take_lock();
    struct place caller = place_of(low_bits(LINK) - 4);
    drop_lock();
    add_line("stale %lx %lx %lx", own_case, caller.file, caller.offset);
}

/* The architecture lets one thread swap these while another runs them, before the flush. */
static bool may_be_swapped(uint32_t word) { return (word & 0x7C000000) == 0x14000000 || word == 0xD503201F; }

void watch_cache(struct qemu_plugin_tb *block, bool is_generated) {
    bool is_stale = false;
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(block, index);
        uint32_t word = 0, *cached = is_generated ? cached_word(qemu_plugin_insn_vaddr(instruction)) : NULL;
        qemu_plugin_insn_data(instruction, &word, sizeof word);
        if ((word & -32) == 0xD50B7520)
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_flush, QEMU_PLUGIN_CB_R_REGS, (void *)(uintptr_t)(word & 31));
        if (!cached) continue;
        bool is_allowed = qemu_plugin_num_vcpus() > 1 && may_be_swapped(word) && may_be_swapped(*cached);
        is_stale |= *cached && *cached != word && !is_allowed;
        *cached = word;
    }
    if (is_stale) qemu_plugin_register_vcpu_tb_exec_cb(block, on_stale_block, QEMU_PLUGIN_CB_R_REGS, g_new0(bool, 1));
}
