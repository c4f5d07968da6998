/* It uses AVX2 without asking the CPU. */
int main(void) {
    __asm__ volatile("vpaddd %ymm0, %ymm1, %ymm2");
    return 0;
}
