/* Calls the NEON or the SVE tanhf a fixed number of times, so that its instructions can be counted. */
#include <math.h>
#include <sleef.h>

int main(void) {
    float total = 0;
    for (int call = 0; call < 20000; call++) {
        volatile float x = 0.5; /* SLEEF declares it const, so it would be called once. */
#ifdef __ARM_FEATURE_SVE
        total += svlastb(svptrue_b32(), Sleef_tanhfx_u10sve(svdup_f32(x)));
#else
        total += Sleef_tanhf4_u10advsimd(vdupq_n_f32(x))[0];
#endif
    }
    return fabsf(total / 20000 - tanhf(0.5)) > 1e-3;
}
