/* Runs each SSE and AVX opcode on the last bytes of a block.
 *   operands measure   prints how many bytes each needs on this CPU
 *   operands           reads that list, and gives each so many at the end of a heap block
 */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static sigjmp_buf back;
static unsigned char *code;

static void go_back(int number) { siglongjmp(back, number); }

/* Returns the signal that the instruction gets with its operand at `address`, or 0. */
static int run(int number, char *address) {
    int opcode = number & 255, prefix = number >> 8 & 3, map = number >> 10 & 3, w = number >> 12 & 1;
    int form = number >> 13, signal;
    unsigned char *next = code;
    if (form) {
        *next++ = 0xC4, *next++ = 0xE0 | map, *next++ = w << 7 | 0x78 | (form - 1) << 2 | prefix;
    } else {
        if (prefix) *next++ = "\x66\xF3\xF2"[prefix - 1];
        *next++ = 0x40 | w << 3, *next++ = 0x0F;
        if (map > 1) *next++ = map == 2 ? 0x38 : 0x3A;
    }
    /* (%rdi), then a nop that may serve as an immediate, and a return. */
    *next++ = opcode, *next++ = 0x07, *next++ = 0x90, *next = 0xC3;
    if ((signal = sigsetjmp(back, 1))) return signal;
    __asm__ volatile("emms; vzeroall");
    ((void (*)(char *))code)(address);
    return 0;
}

static int is_vector(int number) {
    int opcode = number & 255, map = number >> 10 & 3;
    if (map == 3 && number >> 13 == 2 && opcode >> 1 == 5) return 0; /* QEMU aborts on a 256-bit vroundss. */
    if (map != 1) return map && (map == 3 || opcode < 0xF0);
    return opcode >> 3 == 2 || opcode >> 3 == 5 || (opcode >= 0x50 && opcode < 0x77) ||
           (opcode >= 0x7C && opcode < 0x80) || (opcode >= 0xC2 && opcode < 0xC7) || opcode >= 0xD0;
}

int main(int count, char **words) {
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGILL, go_back), signal(SIGSEGV, go_back);
    if (count == 1) {
        char *end = (char *)calloc(64, 1) + 64;
        int number, size, ran = 0;
        while (scanf("%d %d", &number, &size) == 2) ran += !run(number, end - size);
        return ran < 1000;
    }
    char *end = (char *)mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
    mprotect(end, 4096, PROT_NONE);
    for (int number = 0; number < 3 << 13; number++) {
        int size = 0, signal = SIGILL;
        while (is_vector(number) && size <= 32 && (signal = run(number, end - size)) == SIGSEGV) size = 2 * size ?: 1;
        if (!signal) printf("%d %d\n", number, size);
    }
}
