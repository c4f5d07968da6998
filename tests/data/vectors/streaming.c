/* SME code that takes a streaming vector for at most 32 bytes, and NEON code in streaming mode. */
#include <string.h>

static long streaming_bytes(void) {
    long bytes;
    __asm__ volatile(".arch armv9-a+sme\n smstart sm\n cntb %0\n smstop sm" : "=r"(bytes));
    return bytes;
}

__asm__(".arch armv9-a+sme\n .text\n .globl saves_rows\n .type saves_rows, %function\n"
        "saves_rows:\n addsvl sp, sp, -4\n addsvl sp, sp, 4\n ret\n .size saves_rows, . - saves_rows");

int main(int count, char **arg) {
    if (!strcmp(arg[1], "neon")) __asm__ volatile("smstart sm\n add v0.4s, v0.4s, v0.4s\n smstop sm");
    return !strcmp(arg[1], "short") && streaming_bytes() > 32;
}
