/* Tell, as the kernel would, whether an exec call leads to a program of one architecture. */
#include "enter.h"
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINE = 256, MOST_SCRIPTS = 4 }; /* The kernel's limits on a #! line, and on interpreters' depth. */
enum { HEAD = 4096 };
static const char HOST_TOOL[] = "lab-host-program"; /* The build id that toolchains/drivers.py gives one. */

static int open_of(pid_t thread, const char *name, int flags) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", thread, name);
    return open(path, flags | O_CLOEXEC);
}

static int read_path(pid_t thread, unsigned long address, char *path) {
    /* This stops short at an unmapped page, which a string may well end just before. */
    int memory = open_of(thread, "mem", O_RDONLY);
    ssize_t size = pread(memory, path, PATH_MAX, address);
    close(memory);
    return size > 0 && memchr(path, 0, size);
}

/* Most of a build's exec calls are for these, which need no closer look to be known for the image's own. */
int names_image_file(pid_t thread, unsigned long path_address) {
    char path[PATH_MAX];
    return read_path(thread, path_address, path) && !strstr(path, "/../") &&
           (!strncmp(path, "/lab/", 5) || !strncmp(path, "/usr/", 5) || !strncmp(path, "/bin/", 5));
}

/* The first bytes of a file that the thread may execute. */
static int read_head(pid_t thread, const char *path, unsigned char *head) {
    char own[PATH_MAX + 32];
    struct stat status;
    if (!strncmp(path, "/proc/self/", 11)) snprintf(own, sizeof own, "/proc/%d/%s", thread, path + 11), path = own;
    else if (!strncmp(path, "/dev/fd/", 8)) snprintf(own, sizeof own, "/proc/%d/%s", thread, path + 5), path = own;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || access(path, X_OK)) return 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    memset(head, 0, HEAD + 1);
    ssize_t size = read(file, head, HEAD);
    close(file);
    return size > 2;
}

static int half_word(const unsigned char *head, int at) {
    int low = head[EI_DATA] == ELFDATA2MSB;
    return head[at + low] | head[at + 1 - low] << 8;
}

/* The same test as the binfmt rule in entry.py. */
static int is_guest(const unsigned char *head, int machine, struct launch *launch) {
    int type = half_word(head, 16);
    if (memcmp(head, ELFMAG, SELFMAG) || (type != ET_EXEC && type != ET_DYN)) return 0;
    launch->machine = half_word(head, 18);
    launch->is_host_tool = !!memmem(head, HEAD, HOST_TOOL, strlen(HOST_TOOL));
    return head[EI_CLASS] == ELFCLASS64 && !head[15] && launch->machine == machine;
}

static void prepend(struct launch *launch, const char *word) {
    size_t size = strlen(word) + 1;
    memmove(launch->words + size, launch->words, launch->size);
    memcpy(launch->words, word, size);
    launch->size += size;
}

static int follow(pid_t thread, int machine, struct launch *launch) {
    unsigned char head[HEAD + 1];
    for (int depth = 0; depth <= MOST_SCRIPTS && read_head(thread, launch->words, head); depth++) {
        if (head[0] != '#' || head[1] != '!') return is_guest(head, machine, launch);
        head[LINE] = 0;
        char *line = (char *)head + 2, *end = line + strcspn(line, "\n");
        while (end > line && (end[-1] == ' ' || end[-1] == '\t')) end--;
        *end = 0;
        line += strspn(line, " \t");
        char *interpreter = strsep(&line, " \t");
        if (line) prepend(launch, line + strspn(line, " \t"));
        prepend(launch, interpreter);
        launch->is_script = 1;
    }
    return 0;
}

/* The path of what execveat names by a descriptor. The descriptor itself may close on exec. */
static void name_by_descriptor(pid_t thread, int folder, const char *path, char *named) {
    char link[64], base[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, folder);
    if (readlink(link, base, sizeof base - 1) <= 0 || access(base, F_OK)) sprintf(base, "/dev/fd/%d", folder);
    sprintf(named, "%s%s%s", base, *path ? "/" : "", path);
}

void path_of(pid_t thread, int folder, unsigned long path_address, char *whole) {
    char path[PATH_MAX] = "", link[64], base[PATH_MAX] = "";
    snprintf(link, sizeof link, folder == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", thread, folder);
    if (!read_path(thread, path_address, path) || (*path != '/' && readlink(link, base, sizeof base - 1) < 0)) *path = 0;
    sprintf(whole, "%s%s%.*s", base, *base ? "/" : "", (int)strcspn(path, "\n"), path);
}

void note_write(pid_t thread, int folder, unsigned long path_address) {
    char path[2 * PATH_MAX];
    path_of(thread, folder, path_address, path);
    dprintf(report, "wrote %s\n", path);
}

/* Under Apptainer no process may change its root, so all have the same one. */
static int take_root(int folder) { return !fchdir(folder) && (!chroot(".") || errno == EPERM); }

int starts_guest(pid_t thread, int machine, int folder, unsigned long path_address, struct launch *launch) {
    char path[PATH_MAX];
    launch->machine = 0;
    if (!read_path(thread, path_address, path)) return 0;
    /* Stand where the thread stands, so that links lead where they do for it, in a chroot too. */
    int home = open("/", O_PATH), root = open_of(thread, "root", O_PATH), cwd = open_of(thread, "cwd", O_PATH);
    int found = 0;
    if (take_root(root) && !fchdir(cwd)) {
        if (folder == AT_FDCWD || *path == '/') strcpy(launch->words, path);
        else name_by_descriptor(thread, folder, path, launch->words);
        launch->size = strlen(launch->words) + 1;
        launch->is_script = 0;
        found = follow(thread, machine, launch);
        if (!launch->machine || !realpath(launch->words, launch->real)) strcpy(launch->real, "/unknown");
    }
    need(take_root(home), "return to", "the job's root");
    close(home), close(root), close(cwd);
    return found;
}
