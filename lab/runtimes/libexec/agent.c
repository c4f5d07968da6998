/* Serves the lab's requests, one at a time, inside a container or a VM. agent.py is the other end.
 *
 * Requests arrive on standard input, and each ends with the answer K (done) or E (an error's text).
 * When the input closes, the agent ends and takes its job with it, so a killed lab leaves nothing running.
 */
#include "agent.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { HEADER = 5, ORDINARY_USER = 1000 };
static char trouble[1024], answer[1 << 16];

int check(int ok, const char *what, const char *where) {
    if (!ok && !*trouble) snprintf(trouble, sizeof trouble, "can't %s %s: %s", what, where, strerror(errno));
    return ok;
}

static void read_all(void *data, size_t size) {
    for (ssize_t got; size; data += got, size -= got)
        if ((got = read(0, data, size)) <= 0) _exit(0);
}

struct frame receive(void) {
    static char data[MOST + 1];
    char header[HEADER];
    read_all(header, HEADER);
    struct frame frame = {header[0], 0, data};
    memcpy(&frame.size, header + 1, 4);
    if (frame.size > MOST) _exit(1);
    read_all(data, frame.size);
    data[frame.size] = 0;
    return frame;
}

void reply(char kind, const void *data, size_t size) {
    static char frame[HEADER + MOST];
    uint32_t length = size;
    frame[0] = kind;
    memcpy(frame + 1, &length, 4);
    memcpy(frame + HEADER, data, size);
    for (ssize_t sent = 0, now; (size_t)sent < HEADER + size; sent += now)
        if ((now = write(1, frame + sent, HEADER + size - sent)) <= 0) _exit(0);
}

/* Jobs run as whoever the agent is. It keeps its own capabilities, which a job's namespace then drops. */
static void become(uid_t user, gid_t group) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct capabilities[2];
    syscall(SYS_capget, &header, capabilities);
    prctl(PR_SET_KEEPCAPS, 1);
    setgroups(0, NULL);
    check(!setresgid(group, group, group) && !setresuid(user, user, user), "become", "the user");
    syscall(SYS_capset, &header, capabilities);
    prctl(PR_SET_DUMPABLE, 1); /* Or the job could not write its own uid_map. */
}

static void become_owner(const char *path) {
    struct stat status;
    if (check(!stat(path, &status), "examine", path)) become(status.st_uid, status.st_gid);
}

/* A rootless engine may have no user but its own root, who then keeps the folder. */
static void give_to_user(const char *path) {
    check(!chown(path, ORDINARY_USER, ORDINARY_USER) || errno == EINVAL, "change the owner of", path);
}

static void read_file(const char *path) {
    FILE *file = fopen(path, "r");
    if (file) answer[fread(answer, 1, sizeof answer - 1, file)] = 0, fclose(file);
}

static void move(const char *from, const char *to) {
    /* Another run may have brought the same folder meanwhile. */
    if (rename(from, to) && check(errno == ENOTEMPTY || errno == EEXIST, "make", to)) remove_tree(from);
}

static void expire(const char *folder, long seconds) {
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char path[1024], doomed[1040];
        struct stat status;
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        snprintf(doomed, sizeof doomed, "%s.old", path);
        if (*entry->d_name == '.' || stat(path, &status) || status.st_mtime > time(NULL) - seconds) continue;
        /* Renamed first, so that half a folder is never taken for a whole one. */
        if (!rename(path, doomed)) remove_tree(doomed);
    }
    if (listing) closedir(listing);
}

static void free_space(const char *path) {
    struct statvfs fs;
    if (check(!statvfs(path, &fs), "examine", path)) sprintf(answer, "%llu", 1ULL * fs.f_bavail * fs.f_frsize);
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    for (;;) {
        struct frame request = receive();
        char *first = request.data, *second = first + strlen(first) + 1;
        *trouble = *answer = 0;
        switch (request.kind) {
        case 'A': expire(first, atol(second)); break;
        case 'B': become_owner(first); break;
        case 'C': give_to_user(first); break;
        case 'D': remove_tree(first); break;
        case 'F': read_file(first); break;
        case 'G': give_tree(first); break;
        case 'H': strcpy(answer, utimensat(AT_FDCWD, first, NULL, 0) ? "" : "yes"); break;
        case 'I': sprintf(answer, "%d", getpagesize()); break;
        case 'M': move(first, second); break;
        case 'N': check(!mkdir(first, 0755), "make", first); break;
        case 'P': take_tree(first); break;
        case 'R': run_job(request); break;
        case 'S': free_space(first); break;
        default: continue; /* Meant for a job that has ended meanwhile. */
        }
        if (*trouble) reply('E', trouble, strlen(trouble));
        else reply('K', answer, strlen(answer));
    }
}
