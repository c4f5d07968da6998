/* Lets an x86 instruction finish where QEMU reads more than a real CPU does.
 *
 * QEMU 10.0 loads a whole vector for masked loads, scalar FMA and a few others, and so meets the guard page
 * in correct code. If the operand proper is mapped, the page is made readable for that one instruction.
 */
#include "guard.h"
#ifdef __x86_64__
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TRAP_FLAG = 0x100, XSAVE_FEATURES = 512, XSAVE_UPPER_HALVES = 576 };

struct instruction {
    int map, opcode, prefix; /* Numbered as in VEX: map 1 is 0F, prefix 1 is 66, and prefix 2 is F3. */
    int is_vex, is_256, w, index_bit, base_bit, vvvv;
    const unsigned char *modrm;
};

static struct sigaction own;
static __thread void *opened __attribute__((tls_model("initial-exec")));

static struct instruction decode(const unsigned char *code) {
    struct instruction one = {0};
    for (; *code == 0x2E || *code == 0x3E || *code == 0x66 || *code == 0xF3; code++)
        one.prefix = *code == 0x66 ? 1 : *code == 0xF3 ? 2 : one.prefix;
    if (*code == 0xC4 || *code == 0xC5) {
        int first = *code++ == 0xC4 ? *code++ : -1, last = *code++;
        one.is_vex = 1, one.map = first < 0 ? 1 : first & 31, one.w = first >= 0 && last >> 7;
        one.index_bit = !(first & 64), one.base_bit = !(first & 32);
        one.vvvv = ~last >> 3 & 15, one.is_256 = last >> 2 & 1, one.prefix = last & 3;
    } else {
        if (*code >> 4 == 4) one.index_bit = *code >> 1 & 1, one.base_bit = *code++ & 1;
        if (*code++ != 0x0F) return one;
        one.map = 1;
    }
    one.opcode = *code, one.modrm = code + 1;
    return one;
}

static const char *operand(const struct instruction *one, const greg_t *values) {
    static const int REGISTERS[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const unsigned char *code = one->modrm;
    int mode = *code >> 6, base = *code++ & 7;
    uintptr_t address = 0;
    int32_t offset = 0;
    if (base == 4) {
        int index = (*code >> 3 & 7) | one->index_bit << 3;
        if (index != 4) address = (uintptr_t)values[REGISTERS[index]] << (*code >> 6);
        base = *code++ & 7;
    }
    int has_base = mode || base != 5;
    if (has_base) address += values[REGISTERS[base | one->base_bit << 3]];
    if (mode == 1) offset = (int8_t)*code;
    if (mode == 2 || !has_base) memcpy(&offset, code, sizeof offset);
    return (const char *)(address + offset);
}

/* The bytes that a real CPU reads, or 0 unless it is an unmasked instruction for which QEMU reads more. */
static int true_width(const struct instruction *one) {
    int opcode = one->opcode;
    if (one->map == 1 && one->prefix == 0 && opcode >= 0x60 && opcode <= 0x62) return 4; /* punpckl, of MMX */
    if (one->map == 1 && one->prefix == 2 && opcode == 0xE6) return one->is_256 ? 16 : 8; /* cvtdq2pd */
    if (!one->is_vex || one->prefix != 1) return 0;
    if (one->map == 1 && memchr("\xD1\xD2\xD3\xE1\xE2\xF1\xF2\xF3", opcode, 8)) return 16; /* A shift's count */
    if (one->map == 2 && opcode >= 0x99 && opcode <= 0xBF && (opcode & 9) == 9) return one->w ? 8 : 4; /* FMA */
    return 0;
}

/* The size of an element, or 0 unless it is a masked load. */
static int masked_element(const struct instruction *one) {
    if (!one->is_vex || one->map != 2 || one->prefix != 1) return 0;
    return one->opcode == 0x2C ? 4 : one->opcode == 0x2D ? 8 : one->opcode == 0x8C ? 4 << one->w : 0;
}

static int is_mapped(const struct slot *slot, const char *start, int size) {
    return start >= slot->low && start + size <= slot->high;
}

static int stays_inside(const struct slot *slot, const mcontext_t *machine) {
    struct instruction one = decode((const unsigned char *)machine->gregs[REG_RIP]);
    int width = true_width(&one), element = masked_element(&one);
    if (!width && !element) return 0;
    const char *start = operand(&one, machine->gregs), *saved = (const char *)machine->fpregs;
    if (width) return is_mapped(slot, start, width);
    signed char mask[32] = {0};
    memcpy(mask, &machine->fpregs->_xmm[one.vvvv], 16);
    if (one.is_256 && saved[XSAVE_FEATURES] & 4) memcpy(mask + 16, saved + XSAVE_UPPER_HALVES + 16 * one.vvvv, 16);
    for (int at = 0; at < 32; at += element)
        if (mask[at + element - 1] < 0 && !is_mapped(slot, start + at, element)) return 0;
    return 1;
}

static void close_page(void) {
    if (opened) mprotect(opened, getpagesize(), PROT_NONE);
    opened = NULL;
}

static void after_step(int number, siginfo_t *info, void *context) {
    if (!opened) return __sigaction(number, &own, NULL), (void)raise(number);
    close_page();
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

int excuse_overread(const struct slot *slot, const char *address, ucontext_t *context) {
    struct sigaction before;
    if (!stays_inside(slot, &context->uc_mcontext)) return 0;
    __sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = after_step, .sa_flags = SA_SIGINFO}, &before);
    if (before.sa_sigaction != after_step) own = before;
    close_page();
    opened = (void *)((uintptr_t)address & -(uintptr_t)getpagesize());
    sigdelset(&context->uc_sigmask, SIGTRAP);
    context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
    return !mprotect(opened, getpagesize(), PROT_READ);
}
#else
int excuse_overread(const struct slot *slot, const char *address, ucontext_t *context) { return 0; }
#endif
