/* Square roots under SLEEF's names. The m2 one is wrong from the 17th lane on, so from 512 bits up. */
#include <riscv_vector.h>
#include <string.h>

vfloat64m1_t Sleef_sqrtdx_u05rvvm1(vfloat64m1_t x) { return __riscv_vfsqrt(x, __riscv_vsetvlmax_e64m1()); }

vfloat32m2_t Sleef_sqrtfx_u05rvvm2(vfloat32m2_t x) {
    size_t lanes = __riscv_vsetvlmax_e32m2();
    return __riscv_vfsqrt_tu(x, x, lanes > 16 ? 16 : lanes);
}

vfloat32m2_t Sleef_fmaxfx_rvvm2(vfloat32m2_t x, vfloat32m2_t y) {
    return __riscv_vfmax(x, y, __riscv_vsetvlmax_e32m2());
}

__attribute__((noinline)) void fill(void *bytes) { __riscv_vse8_v_u8m1(bytes, __riscv_vmv_v_x_u8m1(0, 8), 8); }

int main(int count, char **arg) {
    if (count > 1) fill(strcmp(arg[1], "crash") ? arg[0] : NULL);
    return 0;
}
