#include <stddef.h>
#include <stdint.h>

#ifndef ROUNDS
#define ROUNDS 20
#endif

void add_bytes(uint8_t *sum, const uint8_t *more, size_t count);
uint32_t checksum(const uint8_t *bytes, size_t count);
static uint8_t sum[1 << 16], more[1 << 16] = {1};

int main(int count, char **words) {
    if (count > 1) return !checksum(more, sizeof more);
    for (int round = 0; round < ROUNDS; round++) add_bytes(sum, more, sizeof sum);
    return sum[0] != ROUNDS;
}
