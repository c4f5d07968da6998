/* An aarch64 CPU's registers, by the numbers of plugin.h. They can be used only in a callback that asks for them. */
#include "plugin.h"

static struct qemu_plugin_register *handles[REGISTERS];
static bool is_there[REGISTERS];

static int number_of(const char *name) {
    static const char *const OTHERS[] = {"ffr", "cpsr", "sp", "vg"};
    for (int index = 0; index < G_N_ELEMENTS(OTHERS); index++)
        if (!strcmp(name, OTHERS[index])) return FFR + index;
    if (!strchr("xvzp", *name) || !g_ascii_isdigit(name[1])) return -1;
    return atoi(name + 1) + (*name == 'x' ? X0 : *name == 'p' ? P0 : V0);
}

static void find_handles(void) {
    static gsize is_done;
    if (!g_once_init_enter(&is_done)) return;
    g_autoptr(GArray) all = qemu_plugin_get_registers();
    for (unsigned index = 0; index < all->len; index++) {
        qemu_plugin_reg_descriptor *one = &g_array_index(all, qemu_plugin_reg_descriptor, index);
        int number = number_of(one->name);
        if (number >= 0) handles[number] = one->handle, is_there[number] = true;
    }
    g_once_init_leave(&is_done, 1);
}

GByteArray *read_register(int number) {
    static GPrivate buffer = G_PRIVATE_INIT((GDestroyNotify)g_byte_array_unref);
    GByteArray *value = g_private_get(&buffer);
    if (!value) find_handles(), g_private_set(&buffer, value = g_byte_array_sized_new(LONGEST_REGISTER));
    value->len = 0, memset(value->data, 0, sizeof(uint64_t));
    if (is_there[number]) qemu_plugin_read_register(handles[number], value);
    return value;
}

void write_register(int number, GByteArray *value) { qemu_plugin_write_register(handles[number], value); }

uint64_t low_bits(int number) { return *(uint64_t *)read_register(number)->data; }

void set_low_bits(int number, uint64_t bits) {
    GByteArray *value = read_register(number);
    *(uint64_t *)value->data = bits;
    write_register(number, value);
}
