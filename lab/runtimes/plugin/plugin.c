/* Records what a process executes, and how it asks about the CPU. QEMU translates a block just before it first
 * runs, so nearly all the work is done then, and the translated code is as fast as ever.
 *
 *   -plugin lab,folder=FOLDER[,auxv=on][,work=on][,kernels=PLAN]
 *
 * Lines, with numbers in hex. CASE is the key of $LAB_CASE, and FILE that of the code's path, or 0:
 *   name KEY TEXT | start CASE FILE_IF_STATIC | code CASE FILE OFFSET BYTES BYTES_BEFORE | serves CASE
 *   | asks CASE length|cpu|all | resolver CASE FILE | getauxval CASE FILE CODE_AFTER | threads CASE
 * With a plan, the lines are those of kernels.c and icache.c.
 */
#include "plugin.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

int qemu_plugin_version = QEMU_PLUGIN_VERSION;

/* The numbers of aarch64, whatever the machine is. */
enum { OPENAT = 56, SIGACTION = 134, PRCTL = 167, BIND = 200, BRK = 214, MUNMAP, MREMAP, CLONE = 220, EXECVE, MMAP };
enum { MADVISE = 233, OPENAT2 = 437 };
enum { SVE_SET_VL = 50, SVE_GET_VL, SME_SET_VL = 63, SME_GET_VL, GET_AUXV = 0x41555856, HWCAP3 = 29, HWCAP4 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_arm, is_x86, moves_auxv, counts_work, has_left_loader;
static int exec_call;
static uint64_t first_file;
uint64_t own_case;
uintptr_t host_offset;
static GHashTable *translated, *handlers; /* By the program's addresses. */

void take_lock(void) { pthread_mutex_lock(&lock); }
void drop_lock(void) { pthread_mutex_unlock(&lock); }
static void asks(const char *what) { add_line("asks %" PRIx64 " %s", own_case, what); }

/* The integer instructions, loads, stores and branches of armv8-a, as mask and value. */
static const uint32_t PLAIN[][2] = {
    {0x3B000000, 0x39000000}, {0x1E000000, 0x0A000000}, {0x1F800000, 0x11000000}, {0x1E000000, 0x12000000},
    {0x5C000000, 0x14000000}, {0xFF000010, 0x54000000}, {0x1F000000, 0x10000000}, {0x7A000000, 0x28000000},
    {0x3E000000, 0x2C000000}, {0x3B200000, 0x38000000}, {0x3B200C00, 0x38200800}, {0x3B000000, 0x18000000},
    {0xFF9FFC1F, 0xD61F0000}, {0xFFFFF01F, 0xD503201F}, {0xFFFFFFE0, 0xD53BD040}, {0xFFE0001F, 0xD4000001},
    {0x3FE00800, 0x1A800000}, {0x3FE00410, 0x3A400000}, {0x7FE0F000, 0x1AC02000}, {0x7F400000, 0x1B000000},
};

static bool is_plain(const uint8_t *code, size_t size) {
    uint32_t word;
    memcpy(&word, code, sizeof word);
    for (size_t index = 0; is_arm && index < G_N_ELEMENTS(PLAIN); index++)
        if ((word & PLAIN[index][0]) == PLAIN[index][1]) return true;
    if (!is_x86) return false;
    while (--size && ((*code & 0xF0) == 0x40 || memchr("\x26\x2E\x36\x3E\x64\x65\x66\x67\xF0\xF2\xF3", *code, 11))) code++;
    /* Past the prefixes, all extensions start with these. Jumps, moves and sets on a condition are none. */
    if (*code == 0x0F) return memchr("\x40\x80\x90", code[1] & 0xF0, 3) || memchr("\x1E\x1F\xAF\xB6\xB7\xBE\xBF", code[1], 7);
    return !memchr("\xC4\xC5\x62\x9E\x9F\xDB\xDD\xDF", *code, 8);
}

static char *in_hex(char *text, const uint8_t *bytes, size_t size) {
    for (size_t index = 0; index < 2 * size; index++) text[index] = "0123456789abcdef"[bytes[index / 2] >> (~index & 1) * 4 & 15];
    text[2 * size] = 0;
    return text;
}

ssize_t copy(void *to, uint64_t address, size_t size) {
    uintptr_t from = address + host_offset;
    size_t first = MIN(size, -from % 4096 ?: 4096);
    struct iovec here = {to, size}, there[] = {{(void *)from, first}, {(void *)from + first, size - first}};
    return process_vm_readv(gettid(), &here, 1, there, 2, 0);
}

static void on_first_block(unsigned cpu, void *unused) {
    static bool is_done;
    if (is_done) return;
    is_done = true;
    uintptr_t stack = move_auxv(low_bits(SP) + host_offset);
    if (stack) set_low_bits(SP, stack - host_offset);
    else asks("cpu"); /* A static program's own C library reads it. */
}

static void on_getauxval(unsigned cpu, void *unused) {
    static uint64_t last_caller;
    uint64_t type = low_bits(X0), caller = low_bits(LINK);
    if (caller == last_caller || (type != AT_HWCAP && type != AT_HWCAP2 && type != HWCAP3 && type != HWCAP4)) return;
    uint8_t after[16] = {0};
    char text[33];
    copy(after, last_caller = caller, sizeof after);
    take_lock();
    uint64_t file = region_at(caller + host_offset).file;
    drop_lock();
    add_line("getauxval %" PRIx64 " %" PRIx64 " %s", own_case, file, in_hex(text, after, sizeof after));
}

static void note_entry(struct qemu_plugin_tb *block, uintptr_t address, uint64_t file) {
    void *own_address = (void *)qemu_plugin_tb_vaddr(block);
    const char *asked = g_hash_table_lookup(handlers, own_address);
    if (asked) asks(asked);
    g_hash_table_add(translated, own_address);
    enum entry entry = entry_at(address);
    if (entry == RESOLVER) add_line("resolver %" PRIx64 " %" PRIx64, own_case, file);
    if (entry == GETAUXVAL) qemu_plugin_register_vcpu_tb_exec_cb(block, on_getauxval, QEMU_PLUGIN_CB_R_REGS, NULL);
    if (file != first_file && !has_left_loader) has_left_loader = true, watch_auxv();
}

static void note_start(struct qemu_plugin_tb *block, uintptr_t address, uint64_t file) {
    host_offset = address - qemu_plugin_tb_vaddr(block), first_file = file;
    bool is_static = qemu_plugin_tb_vaddr(block) - qemu_plugin_start_code() < qemu_plugin_end_code() - qemu_plugin_start_code();
    add_line("start %" PRIx64 " %" PRIx64, own_case, is_static ? file : 0);
    if (moves_auxv) qemu_plugin_register_vcpu_tb_exec_cb(block, on_first_block, QEMU_PLUGIN_CB_RW_REGS, NULL);
}

static void on_translation(struct qemu_plugin_tb *block, void *unused) {
    static bool has_started;
    uintptr_t start = (uintptr_t)qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(block, 0));
    if (!start) return;
    take_lock();
    struct region region = region_at(start);
    if (!has_started) has_started = true, note_start(block, start, region.file);
    if (is_arm) note_entry(block, start, region.file);
    if (counts_work) count_block(block);
    drop_lock();
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(block); index++) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(block, index);
        uint8_t code[16] = {0};
        size_t size = qemu_plugin_insn_data(instruction, code, sizeof code);
        if (is_plain(code, size)) continue;
        uintptr_t address = qemu_plugin_insn_vaddr(instruction) + host_offset;
        uintptr_t offset = region.file ? address - region.start + region.offset : 0;
        size_t before = is_arm && offset >= 8 && address - region.start >= 8 && !index ? 8 : 0;
        char texts[2][33];
        add_line("code %" PRIx64 " %" PRIx64 " %lx %s %s", own_case, region.file, offset, in_hex(texts[0], code, size),
                 in_hex(texts[1], (uint8_t *)address - before, before));
    }
}

static void on_translation_for_kernels(struct qemu_plugin_tb *block, void *unused) {
    uintptr_t start = (uintptr_t)qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(block, 0));
    if (!start) return;
    take_lock();
    host_offset = start - qemu_plugin_tb_vaddr(block);
    struct region region = region_at(start);
    watch_kernels(block);
    /* Shared code may be flushed by another of its addresses. */
    watch_cache(block, !region.file && !region.is_shared);
    drop_lock();
}

/* A handler with these flags sees, or must have room for, a frame that holds the vector registers. */
static void note_handler(int signal, uint64_t address) {
    struct { uint64_t handler, flags; } action;
    if (copy(&action, address, sizeof action) != sizeof action || action.handler <= 1) return;
    const char *asked = signal == SIGILL ? "all" : action.flags & (SA_SIGINFO | SA_ONSTACK) ? "length" : NULL;
    if (!asked) return;
    take_lock();
    if (signal == SIGILL || !g_hash_table_contains(handlers, (void *)action.handler))
        g_hash_table_insert(handlers, (void *)action.handler, (void *)asked);
    if (g_hash_table_contains(translated, (void *)action.handler)) asks(asked); /* It would run unseen. */
    drop_lock();
}

static void on_exit_or_exec(void *unused) {
    if (auxv_was_read()) asks("cpu");
    write_work();
}

static void note_arm_call(int64_t call, uint64_t first, uint64_t second) {
    char path[256] = "";
    if (call == SIGACTION && second) note_handler(first, second);
    if (call == BIND) add_line("serves %" PRIx64 " ", own_case);
    if (call == CLONE && first & CLONE_THREAD) add_line("threads %" PRIx64 " ", own_case);
    int option = call == PRCTL ? first : 0;
    if (option == SVE_SET_VL || option == SVE_GET_VL || option == SME_SET_VL || option == SME_GET_VL) asks("length");
    if (option == GET_AUXV) asks("cpu");
    if (call == OPENAT || call == OPENAT2) copy(path, second, sizeof path - 1);
    if (g_str_has_suffix(path, "auxv")) asks("cpu"); /* QEMU answers that itself. `enter` sees the other files. */
}

static void note_new_pages(int64_t call, uint64_t first, uint64_t second, uint64_t third) {
    static uint64_t highest_break;
    take_lock();
    if (call == BRK && first && first < highest_break) forget_code(first & -4096, highest_break - (first & -4096));
    if (call == BRK) highest_break = MAX(highest_break, first);
    bool drops = call == MADVISE && (third == MADV_DONTNEED || third == MADV_FREE);
    if (drops || call == MUNMAP || call == MREMAP || (call == MMAP && first)) forget_code(first, second);
    drop_lock();
}

static void on_call(unsigned cpu, int64_t call, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth,
                    uint64_t fifth, uint64_t sixth, uint64_t seventh, uint64_t eighth, void *unused) {
    if (call == exec_call) on_exit_or_exec(NULL);
    if (watches_kernels) note_new_pages(call, first, second, third);
    else if (is_arm) note_arm_call(call, first, second);
    bool is_mmap = call == (is_x86 ? 9 : MMAP);
    if (is_mmap ? fourth & MAP_FIXED : call == (is_x86 ? 11 : MUNMAP) || call == (is_x86 ? 25 : MREMAP))
        take_lock(), forget_regions(first + host_offset, second), drop_lock();
}

static void in_child(void) { count_from_zero(), drop_lock(); }

int qemu_plugin_install(qemu_plugin_id_t id, const qemu_info_t *info, int count, char **options) {
    if (!count || !g_str_has_prefix(options[0], "folder=")) return 1;
    /* The program must run whether or not it can be recorded. */
    if (!open_record(options[0] + strlen("folder="))) return 0;
    is_arm = !strcmp(info->target_name, "aarch64"), is_x86 = !strcmp(info->target_name, "x86_64");
    exec_call = is_x86 ? 59 : is_arm || !strcmp(info->target_name, "riscv64") ? EXECVE : 11;
    for (int index = 1; index < count; index++) {
        moves_auxv |= is_arm && !strcmp(options[index], "auxv=on");
        if (!strcmp(options[index], "work=on")) needs_origins = counts_work = true, start_counting(info->target_name);
        if (!g_str_has_prefix(options[index], "kernels=")) continue;
        if (!read_plan(options[index] + strlen("kernels="))) return lose_record(), 0;
        needs_origins = watches_kernels = true, start_kernels(id);
    }
    own_case = getenv("LAB_CASE") ? key_of(getenv("LAB_CASE")) : 0;
    translated = g_hash_table_new(NULL, NULL), handlers = g_hash_table_new(NULL, NULL);
    pthread_atfork(take_lock, drop_lock, in_child);
    qemu_plugin_register_vcpu_tb_trans_cb(id, watches_kernels ? on_translation_for_kernels : on_translation, NULL);
    qemu_plugin_register_vcpu_syscall_cb(id, on_call, NULL);
    qemu_plugin_register_atexit_cb(id, on_exit_or_exec, NULL);
    return 0;
}
