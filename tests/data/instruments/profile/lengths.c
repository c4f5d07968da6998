#include <arm_sve.h>

static float values[1 << 16];

__attribute__((noipa)) void whole(void) {
    for (unsigned at = 0; at < 1 << 16; at += svcntw()) svst1(svptrue_b32(), values + at, svdup_f32(at));
}

__attribute__((noipa)) void four_lanes(void) {
    for (unsigned at = 0; at < 1 << 16; at += 4) svst1(svptrue_pat_b32(SV_VL4), values + at, svdup_f32(at));
}

int main(void) {
    for (int round = 0; round < 20; round++) whole(), four_lanes();
}
