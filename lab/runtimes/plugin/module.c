/* Stands in for GLib's loader of modules, since a static QEMU has the plugin linked in. */
#include "plugin.h"
#include <gmodule.h>

GModule *g_module_open(const char *name, GModuleFlags flags) { return (GModule *)&qemu_plugin_version; }
gboolean g_module_close(GModule *module) { return true; }
const char *g_module_error(void) { return "there is no such symbol"; }

gboolean g_module_symbol(GModule *module, const char *name, void **symbol) {
    *symbol = !strcmp(name, "qemu_plugin_install")   ? (void *)qemu_plugin_install
              : !strcmp(name, "qemu_plugin_version") ? (void *)&qemu_plugin_version
                                                     : NULL;
    return *symbol != NULL;
}
