/* Folders to and from the lab, with what overlayfs needs and tar would lose. copies.py is the other end.
 *
 * Each entry is a frame e: `struct entry`, its path, a zero, and a link's target. A file's content follows in
 * frames c. Parents come first, and the frame z ends what the lab sends.
 */
#include "agent.h"
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char OPAQUE[] = "user.overlay.opaque";

struct __attribute__((packed)) entry {
    char type; /* d folder, o folder that hides the layers below, f file, l link, w mark of a deletion */
    uint16_t mode;
    int64_t nanoseconds;
    char text[];
};

void take_tree(const char *where) {
    char *folder = strdup(where), path[2 * PATH_MAX] = "";
    struct timespec times[2] = {{0, UTIME_OMIT}};
    int file = -1;
    check(!mkdir(folder, 0755), "make", folder);
    for (;;) {
        struct frame frame = receive();
        if (frame.kind == 'c') {
            errno = ENOSPC;
            check(write(file, frame.data, frame.size) == frame.size, "write", path);
            continue;
        }
        if (file >= 0) futimens(file, times), close(file), file = -1;
        if (frame.kind != 'e') break;
        struct entry *entry = (struct entry *)frame.data;
        snprintf(path, sizeof path, "%s/%s", folder, entry->text);
        int64_t time = entry->nanoseconds > 0 ? entry->nanoseconds : 0;
        times[1] = (struct timespec){time / 1000000000, time % 1000000000};
        int made;
        switch (entry->type) {
        case 'f': made = (file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600)) >= 0 && !fchmod(file, entry->mode); break;
        case 'l': made = !symlink(entry->text + strlen(entry->text) + 1, path); break;
        case 'w': made = !mknod(path, S_IFCHR, 0); break;
        default:
            made = !mkdir(path, 0700) && (entry->type != 'o' || !setxattr(path, OPAQUE, "y", 1, 0)) &&
                   !chmod(path, entry->mode);
        }
        check(made, "make", path);
    }
    free(folder);
}

static char type_of(FTSENT *found) {
    mode_t mode = found->fts_statp->st_mode;
    char opaque = 0;
    if (S_ISDIR(mode)) return getxattr(found->fts_accpath, OPAQUE, &opaque, 1), opaque == 'y' ? 'o' : 'd';
    if (S_ISCHR(mode) && !found->fts_statp->st_rdev) return 'w';
    return S_ISREG(mode) ? 'f' : S_ISLNK(mode) ? 'l' : 0; /* A pipe or a socket means nothing without its job. */
}

static void give(FTSENT *found, const char *name) {
    static char data[1 << 18];
    struct entry *entry = (struct entry *)data;
    struct stat *status = found->fts_statp;
    if (!(entry->type = type_of(found))) return;
    entry->mode = status->st_mode & 0777;
    entry->nanoseconds = status->st_mtim.tv_sec * 1000000000LL + status->st_mtim.tv_nsec;
    char *target = stpcpy(entry->text, name) + 1;
    ssize_t size = entry->type == 'l' ? readlink(found->fts_accpath, target, PATH_MAX) : 0;
    if (!check(size >= 0, "read", name)) return;
    reply('e', data, target + size - data);
    if (entry->type != 'f') return;
    int file = open(found->fts_accpath, O_RDONLY | O_NOFOLLOW);
    while ((size = read(file, data, sizeof data)) > 0) reply('c', data, size);
    check(!size, "read", name);
    close(file);
}

static FTS *walk(const char *path) { return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL, NULL); }

void give_tree(const char *folder) {
    FTS *tree = walk(folder);
    for (FTSENT *found; (found = fts_read(tree));) {
        errno = found->fts_errno;
        if (check(!errno, "read", found->fts_path) && found->fts_level && found->fts_info != FTS_DP)
            give(found, found->fts_path + strlen(folder) + 1);
    }
    fts_close(tree);
}

void remove_tree(const char *path) {
    FTS *tree = walk(path);
    for (FTSENT *found; (found = fts_read(tree));)
        if (found->fts_info != FTS_D) remove(found->fts_accpath);
    fts_close(tree);
}
