/* Gives one library, chosen by a macro, a fixed amount of work on the text of the file that is its argument. */
#include <stdio.h>
#include <stdlib.h>

static unsigned char text[1 << 20], packed[2 << 20], again[1 << 20];

#if defined xxhash
#include <xxhash.h>
enum { ROUNDS = 600 };
/* The function is declared pure, so a call with the same input would be made only once. */
static int once(size_t size) { return text[0]++, !XXH3_64bits(text, size); }
#elif defined lz4
#include <lz4.h>
enum { ROUNDS = 60 };
static int once(size_t size) {
    int length = LZ4_compress_default((char *)text, (char *)packed, size, sizeof packed);
    return LZ4_decompress_safe((char *)packed, (char *)again, length, sizeof again) != size;
}
#elif defined zlib
#include <zlib.h>
enum { ROUNDS = 6 };
static int once(size_t size) {
    uLongf length = sizeof packed, back = sizeof again;
    return compress(packed, &length, text, size) || uncompress(again, &back, packed, length);
}
#else
#include <kiss_fft.h>
enum { ROUNDS = 1500, POINTS = 4096 };
static int once(size_t size) {
    static kiss_fft_cfg plan;
    static kiss_fft_cpx in[POINTS], out[POINTS];
    for (int at = 0; !plan && at < POINTS; at++) in[at].r = text[at];
    kiss_fft(plan = plan ?: kiss_fft_alloc(POINTS, 0, NULL, NULL), in, out);
    return !out[0].r;
}
#endif

int main(int count, char **words) {
    size_t size = fread(text, 1, sizeof text, fopen(words[1], "rb"));
    for (int round = 0; round < ROUNDS; round++)
        if (once(size)) return 1;
}
