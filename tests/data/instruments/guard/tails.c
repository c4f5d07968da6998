/* Sums the first COUNT of 8 floats, with instructions for which QEMU reads a whole vector. */
#include <stdlib.h>

int main(int unused, char **words) {
    int count = atoi(words[1]), mask[8];
    float *values = calloc(8, sizeof *values);
    for (int lane = 0; lane < 8; lane++) mask[lane] = -(3 + lane < count);
    __asm__ volatile("vfmadd231ss 28(%0), %%xmm1, %%xmm0" : : "r"(values) : "xmm0");
    __asm__ volatile("vmovdqu %2, %%ymm9; vmaskmovps 4(%0,%1,4), %%ymm9, %%ymm0"
                     : : "r"(values), "r"(2L), "m"(mask) : "xmm0", "xmm9");
}
