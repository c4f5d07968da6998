/* Overlayfs refuses to rename a folder of a lower layer, and gives a new link to such a file another inode number.
 * So before a program's call goes on, the folder or the file is lifted: it becomes the upper layer's alone.
 * A program that had looked at it before may still notice, so the job's report names the overlay. */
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
#define SYS_link -2
#endif

size_t filter_lifts(struct sock_filter *code, unsigned action) {
    struct sock_filter own[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rename, 6, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_renameat, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_link, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_linkat, 1, 0),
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

/* If `given` is of that `type`, give its real `path`, and a `spare` name beside it. */
static int find(const char *given, mode_t type, char *path, char *spare) {
    struct stat status;
    if (lstat(given, &status) || (status.st_mode & S_IFMT) != type || !realpath(given, path)) return 0;
    return sprintf(spare, "%.*s/.lab-lift", (int)(strrchr(path, '/') - path), path);
}

static int lift_folder(const char *folder) {
    char path[PATH_MAX], spare[PATH_MAX + 32];
    if (!find(folder, S_IFDIR, path, spare) || mkdir(spare, 0700)) return 0;
    /* No folder can take the place of one that is not empty, so this only asks. */
    int held = open(spare, O_DIRECTORY);
    int is_lower = !mkdirat(held, "x", 0700) && own_rename(AT_FDCWD, path, AT_FDCWD, spare) && errno == EXDEV;
    unlinkat(held, "x", AT_REMOVEDIR), close(held), rmdir(spare);
    if (!is_lower) return 0;
    if (move_contents(AT_FDCWD, path, AT_FDCWD, spare)) own_rename(AT_FDCWD, spare, AT_FDCWD, path);
    else move_contents(AT_FDCWD, spare, AT_FDCWD, path);
    return 1;
}

/* A link takes its place, and not a copy, so that what has it open keeps it. */
static int lift_file(const char *file) {
    char path[PATH_MAX], spare[PATH_MAX + 32];
    struct stat old, new;
    if (!find(file, S_IFREG, path, spare) || syscall(SYS_linkat, AT_FDCWD, path, AT_FDCWD, spare, 0, OWN_CALL)) return 0;
    int is_lower = !lstat(path, &old) && !lstat(spare, &new) && old.st_ino != new.st_ino;
    if (is_lower && !unlink(path)) own_rename(AT_FDCWD, spare, AT_FDCWD, path);
    else unlink(spare);
    return is_lower;
}

/* Lift all that the folder holds. Its time stays as it was. */
void lift_all(const char *folder) {
    struct stat status;
    struct dirent **entries = NULL;
    if (lstat(folder, &status) || !S_ISDIR(status.st_mode)) return;
    chmod(folder, status.st_mode | 0700);
    for (int count = scandir(folder, &entries, NULL, NULL), index = 0; index < count; free(entries[index++])) {
        char *name = entries[index]->d_name, *path;
        if (!strcmp(name, ".") || !strcmp(name, "..") || asprintf(&path, "%s/%s", folder, name) < 0) continue;
        lift_folder(path), lift_file(path), lift_all(path), free(path);
    }
    chmod(folder, status.st_mode), free(entries);
    utimensat(AT_FDCWD, folder, (struct timespec[]){status.st_atim, status.st_mtim}, 0);
}

static void lift_named(int (*lift)(const char *), pid_t thread, int folder, unsigned long long name) {
    char given[2 * PATH_MAX], path[PATH_MAX];
    path_of(thread, folder, name, given);
    if (realpath(given, path) && lift(given)) dprintf(report, "lifted %.*s\n", 1 + (int)strcspn(path + 1, "/"), path);
}

/* Return whether `call` is a rename or a link. */
int lift_for(pid_t thread, int call, const unsigned long long *arguments) {
    int links = call == SYS_link || call == SYS_linkat, is_at = call != SYS_rename && call != SYS_link;
    if (!links && call != SYS_rename && call != SYS_renameat && call != SYS_renameat2) return 0;
    lift_named(links ? lift_file : lift_folder, thread, is_at ? (int)arguments[0] : AT_FDCWD, arguments[is_at]);
    if (call == SYS_renameat2 && arguments[4] & RENAME_EXCHANGE) lift_named(lift_folder, thread, arguments[2], arguments[3]);
    return 1;
}
