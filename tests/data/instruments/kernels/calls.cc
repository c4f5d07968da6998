// Runs the tests that its arguments name. All pass on their own.
#include <arm_neon.h>
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <map>
#include <string>
#include <sys/mman.h>
#include <sys/time.h>
#include <thread>

extern "C" {
float sum_right(const float *, long), sum_from_v16(const float *, long), sum_from_v20(const float *, long);
float sum_from_v0(const float *, long), sum_in_d8(const float *, long), pick_by_x1(const float *, int);
long count_active(), with_helper(long), calls_back(long (*)(), long), jumps_to(long (*)());
void counts_in_x19(), zeroes_d10(), swaps_pair(), leaks_stack(), switch_stack(void **, void *);
__attribute__((aarch64_vector_pcs)) float32x4_t twice_vector(float32x4_t);
}

static const float VALUES[] = {1, 2, 3};
static jmp_buf back;
static void *stacks[2];

// The luck that such kernels have: the registers hold zeros.
#define LUCKY(call) ({ asm volatile("movi v0.4s, 0; movi v16.4s, 0; movi v20.4s, 0" ::: "v0", "v16", "v20"); call; })

extern "C" __attribute__((noipa)) float inline_from_v0(const float *values) {
    float total;
    asm("ld1r {v1.4s}, [%1]; fadd v0.4s, v0.4s, v1.4s; fmov %s0, s0" : "=w"(total) : "r"(values) : "v0", "v1", "memory");
    return total;
}

extern "C" __attribute__((noipa)) void inline_in_d9() { asm("dup v9.4s, %w0; add v9.4s, v9.4s, v9.4s" ::"r"(3)); }

// GCC knows which registers this one leaves alone, and keeps its caller's values in those.
__attribute__((noinline)) static float32x4_t square(float32x4_t one) { return one * one + vrev64q_f32(one); }

__attribute__((noipa)) static float nested(int depth) {
    float32x4_t values[12], total = vdupq_n_f32(depth ? nested(depth - 1) : 0);
#pragma GCC unroll 12
    for (int index = 0; index < 12; index++) values[index] = square(vdupq_n_f32(index));
#pragma GCC unroll 12
    for (float32x4_t one : values) total += one;
    return vminvq_f32(total);
}

static bool generated(bool is_flushed, bool is_remapped) {
    uint32_t *code = nullptr;
    for (uint32_t value = 1; value < 4; value++) {
        if (!code || is_remapped)
            code = (uint32_t *)mmap(code, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | (code ? MAP_FIXED : 0), -1, 0);
        code[0] = 0x52800000 | value << 5, code[1] = 0xD65F03C0;
        if (is_flushed) __builtin___clear_cache((char *)code, (char *)(code + 2));
        asm volatile("" ::: "memory");
        if (((uint32_t(*)())code)() != value) return false;
    }
    return true;
}

static bool vector_convention() {
    float32x4_t values[12];
#pragma GCC unroll 12
    for (int index = 0; index < 12; index++) values[index] = twice_vector(vdupq_n_f32(index));
    float total = 0;
#pragma GCC unroll 12
    for (float32x4_t one : values) total += vaddvq_f32(one);
    return total == 528;
}

__attribute__((noinline)) static void yield(int from) {
    switch_stack(&stacks[from], stacks[!from]);
    asm volatile("");
}

static bool coroutines() {
    alignas(16) static void *other[4096];
    other[4000 + 11] = (void *)+[] { for (;;) yield(1); };
    stacks[1] = other + 4000;
    for (int round = 0; round < 5; round++) yield(0);
    // Now each side has a call of its own, and a counter in a register that is kept.
    alignas(16) void *above[4096];
    for (void **stack : {other, above}) {
        stack[4000 + 11] = (void *)+[] { for (;;) switch_stack(&stacks[1], stacks[0]); };
        stacks[1] = stack + 4000;
        for (int round = 0; round < 1000; round++) switch_stack(&stacks[0], stacks[1]);
    }
    return true;
}

static bool signals() {
    static volatile int count;
    signal(SIGALRM, [](int) { count += sum_right(VALUES, 3) == 6; });
    itimerval often = {{0, 500}, {0, 500}};
    setitimer(ITIMER_REAL, &often, nullptr);
    while (count < 100)
        if (with_helper(count = count) % 2 || sum_right(VALUES, 3) != 6) return false;
    return true;
}

// The exception takes the callee's registers with it, and one of them holds its caller's zero.
__attribute__((noipa)) static float throws(float32x4_t one) { return vaddvq_f32(one * one) ? throw 1 : 0; }
__attribute__((noipa)) static bool catches(double zero) {
    try { throws(vdupq_n_f32(1)); } catch (int) {}
    return zero == 0;
}

static const std::map<std::string, bool (*)()> TESTS = {
    {"right", [] { return sum_right(VALUES, 3) == 6; }},
    {"helper", [] { return with_helper(21) == 42; }},
    {"callback", [] { return calls_back([] { return with_helper(2); }, 3) == 7; }},
    {"longjmp", [] { return setjmp(back) || !calls_back([]() -> long { longjmp(back, 1); }, 0); }},
    {"exception", [] { try { return !jumps_to([]() -> long { throw 1; }); } catch (int) { return true; } }},
    {"unwinding", [] { return catches(0); }},
    {"threads", [] { std::thread other(with_helper, 1); return other.join(), true; }},
    {"recursion", [] { return nested(39) == 40 * 572; }},
    {"vector", vector_convention},
    {"coroutines", coroutines},
    {"signals", signals},
    {"flushed", [] { return generated(true, false); }},
    {"remapped", [] { return generated(false, true); }},
    {"compiled", [] { return std::to_string(std::sin(0.5)) == "0.479426"; }},

    {"v16", [] { return LUCKY(sum_from_v16(VALUES, 3)) == 6; }},
    {"sloppy", [] { return !(std::fabs(LUCKY(sum_from_v20(VALUES, 3)) - 6) > 0.01); }},
    {"v0", [] { return LUCKY(sum_from_v0(VALUES, 3)) == 6; }},
    {"inline", [] { return LUCKY(inline_from_v0(VALUES)) == 1; }},
    {"d9", [] { return inline_in_d9(), true; }},
    {"narrow", [] { return pick_by_x1(VALUES, 1) == 2; }},
    {"predicate", [] { return count_active() == 0; }},
    {"d8", [] { return sum_in_d8(VALUES, 3) == 6; }},
    {"zero", [] { return zeroes_d10(), true; }},
    {"swap", [] { return swaps_pair(), true; }},
    {"x19", [] { asm volatile("bl counts_in_x19" ::: "x19", "x30"); return true; }},
    {"sp", [] { asm volatile("bl leaks_stack; add sp, sp, 32" ::: "x30"); return true; }},
    {"unflushed", [] { return generated(false, false); }},
};

int main(int count, char **names) {
    bool is_right = true;
    while (--count) is_right &= TESTS.at(*++names)();
    return !is_right;
}
