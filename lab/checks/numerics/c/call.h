/* Calls a function by its vector ABI, and sets the flush-to-zero mode.

   The second argument is always passed: it travels in a register, which a function of one argument ignores.
   Vectors of floats and of doubles use the same registers, so one caller serves both. */
#include <stdint.h>
#include <string.h>

typedef void caller(void *function, const void *x, const void *y, void *result);

#define CALLER(name, type)                                                                                   \
    static void name(void *function, const void *x, const void *y, void *result) {                           \
        type a, b;                                                                                           \
        memcpy(&a, x, sizeof a);                                                                             \
        memcpy(&b, y, sizeof b);                                                                             \
        a = ((type(*)(type, type))function)(a, b);                                                           \
        memcpy(result, &a, sizeof a);                                                                        \
    }

CALLER(call_float, float)
CALLER(call_double, double)

#if defined __x86_64__ || defined __aarch64__
typedef float v128 __attribute__((vector_size(16)));
CALLER(call_128, v128)
#endif

#ifdef __x86_64__
typedef float v256 __attribute__((vector_size(32)));
typedef float v512 __attribute__((vector_size(64)));
__attribute__((target("avx"))) CALLER(call_256, v256)
__attribute__((target("avx512f"))) CALLER(call_512, v512)
#endif

#ifdef __aarch64__
/* In assembly because an image's compiler may be older than arm_sve.h. p0 is the mask of _ZGVsM functions. */
caller call_sve;
int sve_bytes(void);
__asm__(".pushsection .text\n"
        ".arch armv8.2-a+sve\n"
        ".balign 4\n"
        ".globl call_sve, sve_bytes\n"
        ".hidden call_sve, sve_bytes\n"
        "call_sve:\n"
        "  stp x29, x30, [sp, -32]!\n"
        "  mov x29, sp\n"
        "  str x3, [sp, 16]\n"
        "  ptrue p0.b\n"
        "  ldr z0, [x1]\n"
        "  ldr z1, [x2]\n"
        "  blr x0\n"
        "  ldr x3, [sp, 16]\n"
        "  str z0, [x3]\n"
        "  ldp x29, x30, [sp], 32\n"
        "  ret\n"
        "sve_bytes:\n"
        "  rdvl x0, 1\n"
        "  ret\n"
        ".popsection\n");
#endif

#ifdef __riscv
/* Arguments start at v8, and take one register each or two. In assembly for the same reason. */
caller call_rvvm1, call_rvvm2;
int rvv_bytes(void);
__asm__(".pushsection .text\n"
        ".option push\n"
        ".option arch, +v\n"
        ".macro caller group, second\n"
        ".globl call_rvvm\\group\n"
        ".hidden call_rvvm\\group\n"
        "call_rvvm\\group:\n"
        "  addi sp, sp, -16\n"
        "  sd ra, 8(sp)\n"
        "  sd a3, 0(sp)\n"
        "  vl\\group\\()re8.v v8, (a1)\n"
        "  vl\\group\\()re8.v \\second, (a2)\n"
        "  jalr a0\n"
        "  ld a3, 0(sp)\n"
        "  vs\\group\\()r.v v8, (a3)\n"
        "  ld ra, 8(sp)\n"
        "  addi sp, sp, 16\n"
        "  ret\n"
        ".endm\n"
        ".balign 4\n"
        "caller 1, v9\n"
        "caller 2, v10\n"
        ".globl rvv_bytes\n"
        ".hidden rvv_bytes\n"
        "rvv_bytes:\n"
        "  csrr a0, vlenb\n"
        "  vsetvli t0, zero, e8, m1, ta, ma\n" /* A process starts with no valid vector type. */
        "  ret\n"
        ".option pop\n"
        ".popsection\n");
#endif

/* Also gives the bytes in the ABI's register. NULL if this architecture has no such ABI. */
static caller *find_caller(const char *abi, int size, int *bytes) {
    if (!strcmp(abi, "scalar")) return *bytes = size, size == 4 ? call_float : call_double;
#ifdef __x86_64__
    if (!strcmp(abi, "sse")) return *bytes = 16, call_128;
    if (!strcmp(abi, "avx") || !strcmp(abi, "avx2")) return *bytes = 32, call_256;
    if (!strcmp(abi, "avx512")) return *bytes = 64, call_512;
#elif defined __aarch64__
    if (!strcmp(abi, "neon")) return *bytes = 16, call_128;
    if (!strcmp(abi, "sve")) return *bytes = sve_bytes(), call_sve;
#elif defined __riscv
    /* The driver's buffers hold a register of 256 bytes at most. */
    if (!strcmp(abi, "rvvm1") && (*bytes = rvv_bytes()) <= 256) return call_rvvm1;
    if (!strcmp(abi, "rvvm2") && (*bytes = 2 * rvv_bytes()) <= 256) return call_rvvm2;
#endif
    return NULL;
}

/* FPCR.FZ flushes inputs and results; x86 needs DAZ beside FTZ to do the same. */
static void flush_to_zero(void) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined __aarch64__
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    __asm__ volatile("msr fpcr, %0" : : "r"(fpcr | 1 << 24));
#endif
}
