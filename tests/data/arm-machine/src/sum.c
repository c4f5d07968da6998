/* On x86_64 it uses AVX2 without asking the CPU. */
int main(void) {
#ifdef __x86_64__
    __asm__ volatile("vpaddd %ymm0, %ymm1, %ymm2");
#endif
    return 0;
}
