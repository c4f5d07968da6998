/* Watch the calls from compiled code into hand-written or generated code. Calls within such code may follow
 * any convention, and are left alone. Inline assembly leaves no mark, so a compiled function with vector code is
 * watched too, in its vector registers. A PLACE is a file's key and an offset, or 0 0 for generated code.
 *
 *   kernel|compiled CASE KEY PLACE CALLERS_PLACE | clobbers CASE KEY REGISTER
 */
#include "plugin.h"

/* A watched call costs about as much as PAUSE instructions. After its first ones, a short function is sampled. */
enum { FIRST_CALLS = 256, FIRST_COMPILED_CALLS = 16, PAUSE = 20000, DEPTH = 16, OTHER_STACK = 4096 };
enum { KEPT_INTEGERS = 11, KEPT = 19 };
static const uint64_t ADDRESS = (1ul << 48) - 1; /* Without a pointer's signature. */
/* To overwrite a zero with a zero would not show, so a register that must be kept gets this in place of one.
 * Its index is added, to show two that are restored into each other's place. */
static const uint64_t CANARY = 0x0BADC0DE0BADC000;

struct kernel {
    uint64_t address, free_calls, clobbered;
    uint64_t site; /* Of the last watched call. */
    bool is_compiled, has_symbols;
};
struct call {
    uint64_t link, stack, key, kept[KEPT];
    struct kernel *kernel;
    uint32_t canaries;
    bool is_recursive; /* Its site has made another call meanwhile. */
    bool is_reentered; /* Its function has been called meanwhile, and so may switch between coroutines. */
    struct junk junk;
};
struct thread {
    uint64_t site; /* The compiled call or jump that has just run, or 0. */
    uint64_t link; /* That of the innermost watched call, or 0. */
    uint64_t instructions, depth;
    struct call *calls;
};

static struct qemu_plugin_scoreboard *threads;
#define FIELD(name) qemu_plugin_scoreboard_u64_in_struct(threads, struct thread, name)

static int kept_register(int index) { return index < KEPT_INTEGERS ? X0 + 19 + index : V0 + 8 + index - KEPT_INTEGERS; }
/* A compiler may be told to keep a global variable in an integer register. */
static int first_kept(const struct kernel *kernel) { return kernel->is_compiled ? KEPT_INTEGERS : 0; }
static bool is_direct(uint32_t word) { return (word & 0x7C000000) == 0x14000000; }
static uint64_t target_of(uint32_t word, uint64_t address) { return address + ((int32_t)(word << 6) >> 4); }
static bool is_indirect(uint32_t word) { return (word & 0xFE000000) == 0xD6000000; }
static bool is_return(uint32_t word) { return is_indirect(word) && (word >> 21 & 3) == 2; }
static bool is_call(uint32_t word) { return is_direct(word) ? word >> 31 : is_indirect(word) && (word >> 21 & 3) == 1; }

/* After longjmp, a conditional branch may lead to the return address of a call that never returns. */
static bool branches_to_link(uint32_t word, uint64_t address) {
    bool tests_bit = (word & 0x7E000000) == 0x36000000;
    if (!tests_bit && (word & 0x7E000000) != 0x34000000 && word >> 24 != 0x54) return false;
    uint64_t target = address + 4 * (int64_t)(tests_bit ? (int32_t)(word << 13) >> 18 : (int32_t)(word << 8) >> 13);
    return !(target % 4096) || is_call(*(uint32_t *)(target + host_offset - 4));
}

static struct call *innermost(struct thread *thread) { return thread->depth ? &thread->calls[thread->depth - 1] : NULL; }

static void set_depth(struct thread *thread, uint64_t depth) {
    thread->depth = depth, thread->link = depth ? innermost(thread)->link : 0;
}

/* Within one file, a compiler also jumps to a function's cold part, and calls pieces that it has outlined. */
static bool keeps_convention(const struct kernel *kernel, uint64_t site, uint64_t link) {
    if (!place_of(kernel->address).file) return source_at(site + host_offset).origin != SYSTEM; /* Not the vDSO. */
    if (!kernel->is_compiled || place_of(site).file != place_of(kernel->address).file) return true;
    uint32_t word = *(uint32_t *)(site + host_offset);
    return link == site + 4 && (kernel->has_symbols || !is_direct(word) || target_of(word, site) != kernel->address);
}

/* A key is the same in every run. Generated code has no fixed place, so it goes by its caller's. */
static uint64_t announce(struct kernel *kernel, uint64_t site, uint64_t link) {
    struct place own = place_of(kernel->address);
    /* After a tail call only the site is the caller's, and after lazy binding only the link. */
    struct place callers[] = {place_of(site), place_of(link - 4)};
    struct place named = own.file ? own : callers[0];
    uint64_t key = ((uint64_t)g_str_hash(named.name) << 32) + named.offset;
    for (int index = 0; kernel->site != site && index < 2; index++)
        add_line("%s %lx %lx %lx %lx %lx %lx", kernel->is_compiled ? "compiled" : "kernel", own_case, key, own.file,
                 own.offset, callers[index].file, callers[index].offset);
    kernel->site = site;
    return key;
}

static void on_entry(unsigned cpu, void *data) {
    struct thread *thread = qemu_plugin_scoreboard_find(threads, cpu);
    struct kernel *kernel = data;
    uint64_t site = thread->site, free_calls = kernel->free_calls;
    thread->site = 0;
    for (uint64_t depth = 0; depth < thread->depth; depth++) thread->calls[depth].is_reentered |= thread->calls[depth].kernel == kernel;
    if (!free_calls && thread->instructions < PAUSE) return;
    thread->instructions = 0, kernel->free_calls = free_calls - !!free_calls;
    uint64_t link = low_bits(LINK) & ADDRESS, stack = low_bits(SP);
    /* An exception or longjmp has left these. A tail call's own caller stays. */
    for (struct call *last; (last = innermost(thread)) && last->stack + (last->link == link && link != site + 4) <= stack;)
        set_depth(thread, thread->depth - 1);
    if (thread->depth == DEPTH || link == kernel->address || !link) return; /* longjmp returns by a jump. */
    take_lock();
    uint64_t key = keeps_convention(kernel, site, link) ? announce(kernel, site, link) : 0;
    drop_lock();
    if (!key) return;
    if (!thread->calls) thread->calls = g_new(struct call, DEPTH);
    struct call *call = &thread->calls[thread->depth];
    call->link = link, call->stack = stack, call->key = key, call->kernel = kernel;
    call->canaries = call->is_recursive = call->is_reentered = 0;
    set_depth(thread, thread->depth + 1);
    for (int index = first_kept(kernel); index < KEPT; index++) {
        call->kept[index] = low_bits(kept_register(index));
        if (call->kept[index] || !wants_canaries || kept_register(index) == X0 + 29) continue;
        set_low_bits(kept_register(index), call->kept[index] = CANARY + index);
        call->canaries |= 1 << index;
    }
    fill_with_junk(&call->junk, key, kernel->is_compiled);
}

/* The innermost watched call's site makes another. Unless that is recursion, the first never returned. */
static void on_same_call(unsigned cpu, void *unused) {
    struct thread *thread = qemu_plugin_scoreboard_find(threads, cpu);
    for (uint64_t stack = low_bits(SP); thread->depth && innermost(thread)->stack <= stack;) set_depth(thread, thread->depth - 1);
    if (thread->depth) innermost(thread)->is_recursive = true;
}

static void report(struct call *call, int index, int number) {
    if (!(call->kernel->clobbered >> index & 1)) add_line("clobbers %lx %lx %x", own_case, call->key, number);
    call->kernel->clobbered |= 1 << index;
}

static void check_kept(struct thread *thread, struct call *call) {
    for (int index = first_kept(call->kernel); index < KEPT; index++) {
        uint64_t now = low_bits(kept_register(index)), before = call->kept[index];
        if (now - CANARY < KEPT && call->canaries >> (now - CANARY) & 1) set_low_bits(kept_register(index), 0);
        if (now == before || now == CANARY + index || call->is_reentered) continue;
        report(call, index, kept_register(index));
        for (struct call *outer = thread->calls; outer < call; outer++) /* They are not to blame. */
            if (outer->kept[index] == before) outer->kept[index] = now;
    }
}

static void on_return(unsigned cpu, void *unused) {
    struct thread *thread = qemu_plugin_scoreboard_find(threads, cpu);
    uint64_t link = thread->link, stack = low_bits(SP), first = innermost(thread)->stack;
    if (thread->site || (innermost(thread)->is_recursive && stack < first)) return;
    for (struct call *call; (call = innermost(thread)) && call->link == link && call->stack == first;) {
        set_depth(thread, thread->depth - 1);
        int64_t moved = stack - first;
        if (ABS(moved) >= OTHER_STACK || (moved && call->kernel->is_compiled)) continue; /* Another coroutine's. */
        if (moved && !call->is_reentered) report(call, KEPT, SP);
        check_kept(thread, call);
        take_junk_back(&call->junk);
    }
}

static bool has_vector_code(const uint32_t *code, size_t size) {
    for (const uint32_t *word = code; word < code + size / 4; word++) {
        bool only_moves = (*word & 0x9FF80400) == 0x0F000400 || (*word & 0xBFE0FC00) == 0x0EA01C00;
        if ((*word & 0x1E000000) == 0x04000000 || ((*word & 0x9E000000) == 0x0E000000 && !only_moves)) return true;
    }
    return false;
}

static void call_if(struct qemu_plugin_tb *block, qemu_plugin_vcpu_udata_cb_t callback, qemu_plugin_u64 field,
                    enum qemu_plugin_cond condition, uint64_t value, void *data) {
    qemu_plugin_register_vcpu_tb_exec_cond_cb(block, callback, QEMU_PLUGIN_CB_RW_REGS, condition, field, value, data);
}

void watch_kernels(struct qemu_plugin_tb *block) {
    size_t count = qemu_plugin_tb_n_insns(block);
    struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(block, count - 1);
    uint64_t address = qemu_plugin_tb_vaddr(block), end = qemu_plugin_insn_vaddr(last);
    const uint32_t *code = (void *)(address + host_offset);
    uint32_t word = 0;
    qemu_plugin_insn_data(last, &word, sizeof word);
    struct source source = source_at((uintptr_t)code);
    /* For the errata of the Cortex-A53, the linker moves one instruction out of its function. */
    bool is_detour = source.origin == KERNEL && count == 2 && word >> 26 == 5 && place_of(address).file;
    if (is_detour && source_at(target_of(word, end) + host_offset).origin == COMPILED) source.origin = SYSTEM;

    if (!(address % 4096) || is_call(code[-1])) call_if(block, on_return, FIELD(link), QEMU_PLUGIN_COND_EQ, address, NULL);
    if (source.origin == KERNEL || (!source.into && has_vector_code(code, source.function_size))) {
        bool is_compiled = source.origin == COMPILED;
        struct kernel kernel = {address, is_compiled ? FIRST_COMPILED_CALLS : FIRST_CALLS, 0, 0, is_compiled, source.has_symbols};
        call_if(block, on_entry, FIELD(site), QEMU_PLUGIN_COND_NE, 0, g_memdup2(&kernel, sizeof kernel));
    }
    if (source.origin == COMPILED || source.origin == SYSTEM) {
        bool may_call = is_indirect(word) && is_call(word); /* The C library calls `main` and a thread's function. */
        may_call |= source.origin == COMPILED && (is_direct(word) || (is_indirect(word) && !is_return(word)));
        may_call |= source.origin == COMPILED && branches_to_link(word, end);
        qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, QEMU_PLUGIN_INLINE_STORE_U64, FIELD(site), may_call ? end : 0);
    }
    if (is_call(word))
        qemu_plugin_register_vcpu_insn_exec_cond_cb(last, on_same_call, QEMU_PLUGIN_CB_R_REGS, QEMU_PLUGIN_COND_EQ, FIELD(link), end + 4, NULL);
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
