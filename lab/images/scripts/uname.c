/* Preloaded into a hybrid image's host tools, so that they name the target's architecture, as QEMU does. */
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name) {
    if (syscall(SYS_uname, name)) return -1;
    strcpy(name->machine, MACHINE);
    return 0;
}
