/* Prints the CPU that this process runs on, as JSON. Feature names are those of architectures.py. */
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

static void feature(const char *name, unsigned long bits, int bit) {
    static const char *separator = "";
    if (bits >> bit & 1) printf("%s\"%s\"", separator, name), separator = ", ";
}

int main(void) {
    unsigned long cap = getauxval(AT_HWCAP), cap2 = getauxval(AT_HWCAP2);
    (void)cap, (void)cap2;
    printf("{\"page_size\": %ld, \"features\": [", sysconf(_SC_PAGESIZE));
#if defined __x86_64__
    unsigned a, b, c1, d1, b7 = 0, c, d, extended = 0, saved = 0, brand[13] = {0};
    __cpuid(1, a, b, c1, d1);
    __get_cpuid_count(7, 0, &a, &b7, &c, &d);
    __get_cpuid(0x80000001, &a, &b, &extended, &d);
    /* AVX counts only if the kernel saves its registers. */
    if (c1 >> 27 & 1) __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    unsigned avx = (saved & 0x06) == 0x06 ? ~0u : 0, avx512 = (saved & 0xe6) == 0xe6 ? b7 : 0;
    feature("sse2", d1, 26), feature("sse3", c1, 0), feature("ssse3", c1, 9), feature("sse4.1", c1, 19);
    feature("sse4.2", c1, 20), feature("popcnt", c1, 23), feature("cx16", c1, 13), feature("avx", c1 & avx, 28);
    feature("avx2", b7 & avx, 5), feature("fma", c1 & avx, 12), feature("f16c", c1 & avx, 29);
    feature("bmi1", b7, 3), feature("bmi2", b7, 8), feature("lzcnt", extended, 5), feature("movbe", c1, 22);
    feature("aes", c1, 25), feature("pclmul", c1, 1), feature("sha", b7, 29);
    feature("avx512f", avx512, 16), feature("avx512bw", avx512, 30), feature("avx512cd", avx512, 28);
    feature("avx512dq", avx512, 17), feature("avx512vl", avx512, 31);
    for (int i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + i, brand + 4 * i, brand + 4 * i + 1, brand + 4 * i + 2, brand + 4 * i + 3);
    for (char *odd; (odd = strpbrk((char *)brand, "\"\\"));) *odd = ' ';
    printf("], \"arch\": \"x86_64\", \"model\": \"%s\"", (char *)brand);
#elif defined __aarch64__
    feature("neon", cap, 1), feature("aes", cap, 3), feature("sha2", cap, 6), feature("sha3", cap, 17);
    feature("sm4", cap, 19), feature("crc", cap, 7), feature("lse", cap, 8), feature("fp16", cap, 10);
    feature("fp16fml", cap, 23), feature("rdm", cap, 12), feature("dotprod", cap, 20), feature("rcpc", cap, 15);
    feature("fcma", cap, 14), feature("jscvt", cap, 13), feature("pauth", cap, 30), feature("sve", cap, 22);
    feature("sve2", cap2, 1), feature("i8mm", cap2, 13), feature("bf16", cap2, 14), feature("sme", cap2, 23);
    feature("mops", cap2, 43);
    printf("], \"arch\": \"aarch64\"");
    char line[4096], flags[4096];
    for (FILE *info = fopen("/proc/cpuinfo", "r"); info && fgets(line, sizeof line, info);)
        if (sscanf(line, "Features : %4095[a-z0-9_ ]", flags) == 1) {
            printf(", \"flags\": \"%s\"", flags);
            break;
        }
    unsigned long value;
    if (cap >> 22 & 1) {
        __asm__ volatile(".arch_extension sve\n rdvl %0, #1" : "=r"(value));
        printf(", \"sve_bits\": %lu", 8 * value);
    }
    if (cap2 >> 23 & 1) {
        /* rdsvl x0, #1, which older assemblers don't know. */
        __asm__ volatile(".inst 0x04bf5820\n mov %0, x0" : "=r"(value) : : "x0");
        printf(", \"sme_bits\": %lu", 8 * value);
    }
    if (cap >> 11 & 1) {
        __asm__ volatile("mrs %0, midr_el1" : "=r"(value));
        printf(", \"midr\": %lu", value);
    }
#elif defined __powerpc64__
    feature("altivec", cap, 28), feature("vsx", cap, 7);
    printf("], \"arch\": \"ppc64le\"");
#elif defined __s390x__
    feature("vx", cap, 11), feature("vxe", cap, 13);
    printf("], \"arch\": \"s390x\"");
#elif defined __riscv
    feature("rvv", cap, 'V' - 'A');
    printf("], \"arch\": \"riscv64\"");
    if (cap >> ('V' - 'A') & 1) {
        unsigned long bytes;
        __asm__ volatile("csrr %0, 0xc22" : "=r"(bytes)); /* vlenb */
        printf(", \"rvv_bits\": %lu", 8 * bytes);
    }
#endif
    puts("}");
}
