/* Fill the registers that the calling convention leaves undefined, as the plan of instruments/kernels/plan.py says.
 *
 *   PATTERN CANARIES FIRST_KEY LAST_KEY FIRST_REGISTER LAST_REGISTER, then lines of KEY WIDTHS, all in hex
 *
 * WIDTHS has two digits for each of x0 to x7 and v0 to v7: the bytes that hold an argument. Then x or v
 * follows if the result is in x0 or v0. In its place, `-` spares the kernel.
 */
#include "plugin.h"
#include <stdio.h>

/* NaN at any width, and infinity as a float, which is huge as a double. A test's `error > bound` is false for NaN. */
static const uint64_t VECTORS[] = {0xFFFDFFFBFFFEFFF9, 0x7F8000007F800000}, PREDICATES[] = {-1, 0x0110011001100110};
static const uint64_t INTEGERS[] = {0xFFFDFFFBFFFEFFF9, 0x7B5D7B6B7B3E7B79};
static const uint32_t CONDITIONS[] = {0x60000000, 0x90000000};

unsigned wants_canaries;
static unsigned pattern, first_register, last_register;
static uint64_t first_key, last_key;
static GHashTable *widths_of;

bool read_plan(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) return false;
    int count = fscanf(file, "%x %x %lx %lx %x %x", &pattern, &wants_canaries, &first_key, &last_key, &first_register, &last_register);
    widths_of = g_hash_table_new(NULL, NULL);
    char widths[34];
    for (uint64_t key; fscanf(file, "%lx %33s", &key, widths) == 2;) g_hash_table_insert(widths_of, (void *)key, g_strdup(widths));
    fclose(file);
    return count == 6 && pattern < G_N_ELEMENTS(VECTORS);
}

static bool may_hold_argument(int number) { return number < X0 + 9 || number - V0 < 8u || number - P0 < 4u; }

/* How many of a register's low bytes the callee may rely on. */
static size_t defined_bytes(int number, const char *widths) {
    if (number == X0 + 8 || (number > X0 + 17 && number < V0)) return LONGEST_REGISTER;
    if (!may_hold_argument(number)) return number - (V0 + 8) < 8u ? 8 : 0;
    if (!widths) return LONGEST_REGISTER;
    const char *digits = widths + 2 * (number < V0 ? number : number - V0 + 8);
    return number >= P0 ? 0 : 16 * g_ascii_xdigit_value(digits[0]) + g_ascii_xdigit_value(digits[1]);
}

/* QEMU counts on zeros beyond the current vector length. */
static size_t size_of(int number, size_t granules) { return number < V0 ? 8 : number < P0 ? MAX(16, 8 * granules) : granules; }

static const uint8_t *junk_for(int number) { return (void *)&(number < V0 ? INTEGERS : number < P0 ? VECTORS : PREDICATES)[pattern]; }

void fill_with_junk(struct junk *junk, uint64_t key, bool only_vectors) {
    const char *widths = g_hash_table_lookup(widths_of, (void *)key);
    memset(junk->end, 0, sizeof junk->end);
    if (key < first_key || key > last_key || (widths && *widths == '-')) return;
    size_t granules = low_bits(VG);
    for (int number = MAX(first_register, only_vectors ? V0 : X0); number <= MIN(last_register, FFR); number++) {
        size_t start = defined_bytes(number, widths), end = size_of(number, granules);
        GByteArray *value = start < end ? read_register(number) : NULL;
        if (!value || value->len < end) continue;
        memcpy(junk->before[number], value->data, end);
        for (size_t at = start; at < end; at++) value->data[at] = junk_for(number)[at % 8];
        write_register(number, value);
        if (!widths || number != (widths[32] == 'x' ? X0 : widths[32] == 'v' ? V0 : -1)) junk->end[number] = end;
    }
    if (only_vectors || last_register < FLAGS) return;
    GByteArray *value = read_register(FLAGS);
    *(uint32_t *)value->data = (*(uint32_t *)value->data & 0x0FFFFFFF) | CONDITIONS[pattern];
    write_register(FLAGS, value);
}

/* The junk must not reach another kernel, nor a caller that knows this one to keep more than it must. */
void take_junk_back(const struct junk *junk) {
    for (int number = 0; number <= FFR; number++) {
        size_t end = junk->end[number];
        GByteArray *value = end ? read_register(number) : NULL;
        for (size_t at = 0; at < end; at += 8)
            if (!memcmp(value->data + at, junk_for(number), MIN(8, end - at)))
                memcpy(value->data + at, junk->before[number] + at, MIN(8, end - at));
        if (value) write_register(number, value);
    }
}
