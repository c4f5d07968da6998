#include <stddef.h>
#include <stdint.h>

void add_bytes(uint8_t *restrict sum, const uint8_t *restrict more, size_t count) {
    for (size_t index = 0; index < count; index++) sum[index] += more[index];
}

__attribute__((noinline)) static uint32_t mix(uint32_t state) { return state * 1664525 + 1013904223; }

uint32_t checksum(const uint8_t *bytes, size_t count) {
    uint32_t state = 0;
    for (size_t index = 0; index < count; index++) state = mix(state) ^ bytes[index];
    return state;
}
