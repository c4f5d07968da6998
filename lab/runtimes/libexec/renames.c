/* Overlayfs refuses to rename a folder of a lower layer. So before a program's call goes on, that folder is made anew. */
#include "enter.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As a sixth argument, it lets a call pass the filter: `enter` must not wait for itself. */
enum { OWN_CALL = 0x6C61622E };
#ifndef SYS_rename
#define SYS_rename -1
#endif

size_t filter_renames(struct sock_filter *code, unsigned action) {
    struct sock_filter own[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rename, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_renameat, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_renameat2, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, OWN_CALL, 1, 0),
        BPF_STMT(BPF_RET, action),
    };
    memcpy(code, own, sizeof own);
    return sizeof own / sizeof *own;
}

int own_rename(int folder, const char *from, int other, const char *to) {
    return syscall(SYS_renameat2, folder, from, other, to, 0, OWN_CALL);
}

/* Move what the folder `from` holds into `to`, and remove it. Return whether all of that worked. */
static int move_contents(int folder, const char *from, int other, const char *to) {
    struct stat status;
    struct dirent **entries = NULL;
    int source = openat(folder, from, O_DIRECTORY | O_NOFOLLOW), target = -1, count = -1;
    if (!fstat(source, &status) && (!mkdirat(other, to, 0700) || errno == EEXIST)) {
        fchmod(source, status.st_mode | 0700);
        target = openat(other, to, O_DIRECTORY | O_NOFOLLOW), count = scandirat(source, ".", &entries, NULL, NULL);
    }
    for (int index = 0; index < count; free(entries[index++])) {
        const char *name = entries[index]->d_name;
        if (strcmp(name, ".") && strcmp(name, "..") && own_rename(source, name, target, name) && errno == EXDEV)
            move_contents(source, name, target, name);
    }
    if (count >= 0) fchmod(target, status.st_mode), futimens(target, (struct timespec[]){status.st_atim, status.st_mtim});
    free(entries), close(source), close(target);
    return !unlinkat(folder, from, AT_REMOVEDIR);
}

void lift(const char *given) {
    char path[PATH_MAX], spare[PATH_MAX + 32];
    struct stat status;
    if (lstat(given, &status) || !S_ISDIR(status.st_mode) || !realpath(given, path)) return;
    sprintf(spare, "%.*s/.lab-rename", (int)(strrchr(path, '/') - path), path);
    if (mkdir(spare, 0700)) return;
    /* No folder can take the place of one that is not empty, so this only asks. */
    int held = open(spare, O_DIRECTORY);
    int is_lower = !mkdirat(held, "x", 0700) && own_rename(AT_FDCWD, path, AT_FDCWD, spare) && errno == EXDEV;
    unlinkat(held, "x", AT_REMOVEDIR), close(held), rmdir(spare);
    if (!is_lower) return;
    if (move_contents(AT_FDCWD, path, AT_FDCWD, spare)) own_rename(AT_FDCWD, spare, AT_FDCWD, path);
    else move_contents(AT_FDCWD, spare, AT_FDCWD, path);
    if (!strchr(path, '\n')) dprintf(report, "lifted %s\n", path);
}

/* Return whether `call` is a rename. */
int prepare_rename(pid_t thread, int call, const unsigned long long *arguments) {
    if (call != SYS_rename && call != SYS_renameat && call != SYS_renameat2) return 0;
    char path[2 * PATH_MAX];
    path_of(thread, call == SYS_rename ? AT_FDCWD : (int)arguments[0], arguments[call != SYS_rename], path);
    lift(path);
    if (call == SYS_renameat2 && arguments[4] & RENAME_EXCHANGE) path_of(thread, arguments[2], arguments[3], path), lift(path);
    return 1;
}
