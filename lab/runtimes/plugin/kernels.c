/* Watch the calls from compiled code into hand-written or generated code. Calls within such code may follow
 * any convention, and are left alone. A PLACE is a file's key and an offset, or 0 0 for generated code.
 *
 *   kernel CASE KEY PLACE CALLERS_PLACE | clobbers CASE KEY REGISTER
 */
#include "plugin.h"

/* A watched call costs about as much as PAUSE instructions. After its first ones, a short kernel is sampled. */
enum { FIRST_CALLS = 256, PAUSE = 5000, DEPTH = 8, KEPT = 19, OTHER_STACK = 4096 };
static const uint64_t ADDRESS = (1ul << 48) - 1; /* Without a pointer's signature. */

struct kernel {
    uint64_t address, calls, clobbered;
    uint64_t site; /* Of the last watched call. */
};
struct call {
    uint64_t link, stack, key, kept[KEPT];
    struct kernel *kernel; /* NULL if the call is not watched. */
    struct junk junk;
};
struct thread {
    uint64_t site; /* The compiled call or jump that has just run, or 0. */
    uint64_t instructions, depth;
    struct call *calls;
};

static struct qemu_plugin_scoreboard *threads;
#define FIELD(name) qemu_plugin_scoreboard_u64_in_struct(threads, struct thread, name)

static int kept_register(int index) { return index < 11 ? X0 + 19 + index : V0 + 8 + index - 11; }

/* A key is the same in every run. Generated code has no fixed place, so it goes by its caller's. */
static uint64_t announce(struct kernel *kernel, uint64_t site, uint64_t link) {
    take_lock();
    struct place own = place_of(kernel->address);
    /* After a tail call only the site is the caller's, and after lazy binding only the link. */
    struct place callers[] = {place_of(site), place_of(link - 4)};
    struct place named = own.file ? own : callers[0];
    uint64_t key = ((uint64_t)g_str_hash(named.name) << 32) + named.offset;
    for (int index = 0; kernel->site != site && index < 2; index++)
        add_line("kernel %lx %lx %lx %lx %lx %lx", own_case, key, own.file, own.offset, callers[index].file, callers[index].offset);
    kernel->site = site;
    drop_lock();
    return key;
}

static void on_entry(unsigned cpu, void *data) {
    struct thread *thread = qemu_plugin_scoreboard_find(threads, cpu);
    struct kernel *kernel = data;
    uint64_t site = thread->site;
    thread->site = 0;
    bool is_watched = kernel->calls < FIRST_CALLS || thread->instructions > PAUSE;
    if (!is_watched && !thread->depth) return;
    uint64_t link = low_bits(LINK) & ADDRESS, stack = low_bits(SP);
    if (link == kernel->address) return; /* longjmp returns by a jump. */
    /* These were left by a tail call, an exception or longjmp. */
    while (thread->depth && thread->calls[thread->depth - 1].stack <= stack) thread->depth--;
    if (thread->depth == DEPTH) thread->depth = 0;
    if (!thread->calls) thread->calls = g_new(struct call, DEPTH);
    struct call *call = &thread->calls[thread->depth++];
    call->link = link, call->stack = stack, call->kernel = is_watched ? kernel : NULL;
    if (!is_watched) return;
    thread->instructions = 0, kernel->calls++;
    call->key = announce(kernel, site, link);
    for (int index = 0; index < KEPT; index++) call->kept[index] = low_bits(kept_register(index));
    fill_with_junk(&call->junk, call->key);
}

static void report(struct call *call, int index, int number) {
    if (!(call->kernel->clobbered >> index & 1)) add_line("clobbers %lx %lx %x", own_case, call->key, number);
    call->kernel->clobbered |= 1 << index;
}

static void on_jump(unsigned cpu, void *number) {
    struct thread *thread = qemu_plugin_scoreboard_find(threads, cpu);
    uint64_t target = low_bits((uintptr_t)number) & ADDRESS, depth = thread->depth;
    while (depth && thread->calls[depth - 1].link != target) depth--;
    if (!depth) return;
    struct call *call = &thread->calls[thread->depth = depth - 1];
    int64_t moved = call->kernel ? low_bits(SP) - call->stack : OTHER_STACK;
    if (ABS(moved) >= OTHER_STACK) return; /* A switch of coroutines returns for another call. */
    if (moved) report(call, KEPT, SP);
    for (int index = 0; index < KEPT; index++)
        if (low_bits(kept_register(index)) != call->kept[index]) report(call, index, kept_register(index));
    take_junk_back(&call->junk);
}

static uint32_t word_of(struct qemu_plugin_insn *instruction) {
    uint32_t word = 0;
    qemu_plugin_insn_data(instruction, &word, sizeof word);
    return word;
}

void watch_kernels(struct qemu_plugin_tb *block) {
    size_t count = qemu_plugin_tb_n_insns(block);
    struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(block, count - 1);
    uint64_t address = qemu_plugin_tb_vaddr(block), end = qemu_plugin_insn_vaddr(last);
    uint32_t word = word_of(last);
    bool is_direct = (word & 0x7C000000) == 0x14000000, is_indirect = (word & 0xFE000000) == 0xD6000000;
    int how = word >> 21 & 3; /* For the indirect ones: 0 jumps, 1 calls and 2 returns. */
    enum origin origin = origin_at(address + host_offset);
    /* For the errata of the Cortex-A53, the linker moves one instruction out of its function. */
    uint64_t target = end + ((int32_t)(word << 6) >> 4);
    bool is_detour = origin == KERNEL && count == 2 && word >> 26 == 5 && place_of(address).file;
    if (is_detour && origin_at(target + host_offset) == COMPILED) origin = SYSTEM;
    if (origin == KERNEL) {
        struct kernel *kernel = g_memdup2(&(struct kernel){.address = address}, sizeof *kernel);
        qemu_plugin_register_vcpu_tb_exec_cond_cb(block, on_entry, QEMU_PLUGIN_CB_RW_REGS, QEMU_PLUGIN_COND_NE, FIELD(site), 0, kernel);
        uintptr_t number = (word >> 5 & 31) == 31 ? LINK : word >> 5 & 31;
        if (is_indirect && how != 1)
            qemu_plugin_register_vcpu_insn_exec_cond_cb(last, on_jump, QEMU_PLUGIN_CB_RW_REGS, QEMU_PLUGIN_COND_NE, FIELD(depth), 0, (void *)number);
    } else if (origin != STUB) {
        bool may_call = origin == COMPILED && (is_direct || (is_indirect && how != 2));
        qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, QEMU_PLUGIN_INLINE_STORE_U64, FIELD(site), may_call ? end : 0);
    }
    qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, QEMU_PLUGIN_INLINE_ADD_U64, FIELD(instructions), count);
}

static void on_new_thread(unsigned cpu, void *unused) {
    struct thread *thread = qemu_plugin_scoreboard_find(threads, cpu);
    *thread = (struct thread){.calls = thread->calls};
}

void start_kernels(qemu_plugin_id_t id) {
    threads = qemu_plugin_scoreboard_new(sizeof(struct thread));
    qemu_plugin_register_vcpu_init_cb(id, on_new_thread, NULL);
}
