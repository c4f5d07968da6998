/* What programs looked for in vain: in submodules that are not checked out, and among the commands. */
#include "enter.h"
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_SUBMODULES = 1024, MOST_LOOKUPS = 100000, FACCESSAT2 = 439 };

int telling_lookups, lookups_aloud;
static const char *submodules[MOST_SUBMODULES + 1];
/* Those that name a folder first, and then those that start with the path. */
static const int CALLS[] = {
    SYS_openat, SYS_newfstatat, SYS_statx, SYS_faccessat, FACCESSAT2, SYS_execve, SYS_chdir,
#ifdef SYS_access
    SYS_access, SYS_stat,       SYS_lstat, SYS_open,
#endif
};
enum { CALLS_AT = 5, ALL_CALLS = sizeof CALLS / sizeof *CALLS };

void add_submodule(const char *path) {
    static int count;
    if (count < MOST_SUBMODULES) submodules[count++] = path;
    telling_lookups = 1;
}

/* Write the start of a filter, and return its length. `enter` lies below 4 GiB, and must not wait for itself. */
size_t filter_lookups(struct sock_filter *code, unsigned action) {
    if (!telling_lookups) return 0;
    struct sock_filter *next = code;
    unsigned callers_top = offsetof(struct seccomp_data, instruction_pointer) + 4;
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, callers_top);
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, 0, ALL_CALLS + 2, 0);
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (int left = ALL_CALLS - 1; left >= 0; left--)
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, CALLS[left], left, !left);
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET, action);
    return next - code;
}

static int is_empty(const char *path) {
    int entries = 0;
    DIR *folder = opendir(path);
    while (folder && entries < 3 && readdir(folder)) entries++;
    if (folder) closedir(folder);
    return entries < 3;
}

/* By its text alone, since what it names is not there. */
static void normalize(char *path, char *plain) {
    char *end = plain;
    for (char *part; (part = strsep(&path, "/"));)
        if (!strcmp(part, "..")) while (end > plain && *--end != '/') continue;
        else if (*part && strcmp(part, ".")) end += sprintf(end, "/%s", part);
    *end = 0;
}

/* Whether `at`, in `path`, is where the empty `submodule` of a checkout or of its copy begins. */
static int starts_submodule(const char *path, const char *at, const char *submodule) {
    char other[2 * PATH_MAX + 16];
    const char *rest = at + strlen(submodule);
    /* Git looks for .git in every submodule. */
    if (at[-1] != '/' || (*rest && (*rest != '/' || rest[1] == '.'))) return 0;
    sprintf(other, "%.*s.gitmodules", (int)(at - path), path);
    if (access(other, F_OK)) return 0;
    sprintf(other, "%.*s", (int)(rest - path), path);
    return is_empty(other);
}

static int runs(pid_t thread, const char *pattern) {
    char link[64], program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", thread);
    return readlink(link, program, sizeof program - 1) > 0 && !fnmatch(pattern, program, FNM_EXTMATCH);
}

static void note(pid_t thread, const char *path) {
    static int count;
    if (count++ > MOST_LOOKUPS) return;
    if (lookups_aloud) tell(thread, "lab: a program looked in vain for ", path);
    dprintf(report, "sought %s\n", path);
}

/* Return whether `call` is one that looks for a file. */
int note_lookup(pid_t thread, int call, const unsigned long long *arguments) {
    char given[2 * PATH_MAX], path[2 * PATH_MAX + 2];
    int which = 0;
    while (which < ALL_CALLS && CALLS[which] != call) which++;
    if (!telling_lookups || which == ALL_CALLS) return 0;
    path_of(thread, which < CALLS_AT ? (int)arguments[0] : AT_FDCWD, arguments[which < CALLS_AT], given);
    normalize(given, path);
    /* A build's other tools list every folder, so that says nothing of what they want. */
    int lists = call == SYS_openat && arguments[2] & O_DIRECTORY && (lookups_aloud || runs(thread, "*/*(g|c)make"));
    if (!*path || !(lists || access(path, F_OK))) return 1;
    if (lists) strcat(path, "/");
    /* Compilers and build systems look for many tools that they don't need. */
    if (!fnmatch("/usr/bin/?*", path, FNM_PATHNAME) && (call == SYS_execve || runs(thread, "*/@(ba|da)sh")))
        note(thread, path);
    for (const char **one = submodules; *one; one++)
        for (const char *at = path; (at = strstr(at + 1, *one));)
            if (starts_submodule(path, at, *one)) note(thread, at);
    return 1;
}
