/* What the job's programs were seen to do, for the report. The lab decides what it means. */
#include "enter.h"
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_FOLDERS = 1024, MOST_STRAYS = 1000, PIDFD_OPEN = 434, PIDFD_GETFD = 438 };

int own_machine, refusing_strays, telling_requests, telling_writes;
static const char *folders[MOST_FOLDERS + 1];
static char ptrace_message[32];
static long long least_free = -1;

void add_stray_folder(const char *folder) {
    static int count;
    if (count < MOST_FOLDERS) folders[count++] = folder;
}

/* The first folder that holds `path` decides. One that is spared begins with `!`. */
static int is_in_stray_folder(const char *path) {
    for (const char **folder = folders; *folder; folder++) {
        const char *name = *folder + (**folder == '!');
        if (!strncmp(path, name, strlen(name))) return name == *folder;
    }
    return 0;
}

/* A stray is a program for another architecture than the target's, which is no part of the image. */
int is_refused(const struct launch *launch) {
    static void *seen;
    static int count;
    if (!own_machine || !launch->machine || launch->machine == own_machine || !is_in_stray_folder(launch->real))
        return 0;
    if (refusing_strays && launch->is_host_tool) return 0; /* A toolchain of the lab's made it, to save time. */
    int (*order)(const void *, const void *) = (int (*)(const void *, const void *))strcmp;
    if (count < MOST_STRAYS && !tfind(launch->real, &seen, order)) {
        tsearch(strdup(launch->real), &seen, order), count++;
        int length = strcspn(launch->real, "\r\n");
        dprintf(report, "stray %d %d %.*s\n", launch->machine, launch->is_host_tool, length, launch->real);
    }
    return refusing_strays;
}

/* QEMU answers ptrace without the kernel, so the only sign of it is a line in QEMU's `-d unimp` log. */
void tell_requests(int ptrace_number) {
    telling_requests = 1;
    sprintf(ptrace_message, "Unsupported syscall: %d\n", ptrace_number);
}

size_t ptrace_message_size(void) { return strlen(ptrace_message); }

static int read_memory(pid_t thread, unsigned long long address, void *data, size_t size) {
    struct iovec here = {data, size}, there = {(void *)address, size};
    return process_vm_readv(thread, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static int is_discarded(int descriptor) {
    struct stat own, null;
    return !fstat(descriptor, &own) && !stat("/dev/null", &null) && S_ISCHR(own.st_mode) && own.st_rdev == null.st_rdev;
}

/* On the program's own standard error, the line becomes a part of the output of the case that asked.
 * If that is thrown away, its parent's serves. */
void tell(pid_t thread, const char *lead, const char *text) {
    char line[256];
    pid_t process = thread, parent = 0;
    snprintf(line, sizeof line, "/proc/%d/status", thread);
    FILE *status = fopen(line, "r");
    while (status && fgets(line, sizeof line, status)) sscanf(line, "Tgid: %d", &process), sscanf(line, "PPid: %d", &parent);
    if (status) fclose(status);
    int handle = syscall(PIDFD_OPEN, process, 0), errors = syscall(PIDFD_GETFD, handle, 2, 0);
    if (!is_discarded(errors)) dprintf(errors, "\n%s%s\n", lead, text);
    else if (parent && parent != getpid()) tell(parent, lead, text);
    close(errors), close(handle);
}

static void tell_request(pid_t thread, const char *request) {
    tell(thread, "lab: a program asked the emulator for ", request);
    dprintf(report, "request %s\n", request);
}

void note_request(pid_t thread, int call, const unsigned long long *arguments) {
    char text[sizeof ptrace_message] = "";
    if (call == SYS_write) {
        if (read_memory(thread, arguments[1], text, ptrace_message_size()) && !strcmp(text, ptrace_message))
            tell_request(thread, "ptrace");
        return;
    }
    /* QEMU drops the new limit from its guest's prlimit call, which then neither sets nor gets one. */
    struct rlimit64 limit = {0};
    int sets = arguments[2] ? read_memory(thread, arguments[2], &limit, sizeof limit) : !arguments[3];
    if (sets && limit.rlim_cur != RLIM64_INFINITY)
        tell_request(thread, arguments[1] == RLIMIT_AS ? "RLIMIT_AS" : "RLIMIT_DATA");
}

/* A compiler that fills the disk removes its file before it exits, so the disk is watched all along. */
void sample_disk(void) {
    struct statvfs disk;
    if (statvfs("/tmp", &disk) || !disk.f_blocks) return;
    long long free_bytes = disk.f_bavail * disk.f_frsize;
    if (least_free < 0 || free_bytes < least_free) least_free = free_bytes;
}

/* Each protocol has a line of names in /proc/net/snmp, and then a line of their values. */
static long long network_counter(const char *wanted) {
    char names[2048], values[2048];
    long long found = 0;
    FILE *file = fopen("/proc/net/snmp", "r");
    while (file && fgets(names, sizeof names, file) && fgets(values, sizeof values, file))
        for (char *name = names, *value = values, *word; value && (word = strsep(&name, " \n"));) {
            long long number = atoll(strsep(&value, " "));
            if (!strcmp(word, wanted)) found += number;
        }
    if (file) fclose(file);
    return found;
}

/* The files that name the CPU start with the time that enter.c gives all of its own. */
static int cpu_files_were_read(void) {
    char path[96] = "/proc/cpuinfo";
    struct stat status;
    for (int cpu = 0; !stat(path, &status); cpu++) {
        if (status.st_atime != 1) return 1;
        sprintf(path, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
    }
    return 0;
}

void report_facts(void) {
    struct stat length;
    if (!stat("/proc/sys/abi/sve_default_vector_length", &length) && length.st_atime != 1) dprintf(report, "length-file\n");
    if (cpu_files_were_read()) dprintf(report, "cpu-files\n");
    sample_disk();
    if (least_free >= 0) dprintf(report, "free %lld\n", least_free);
    /* With no network, a connection finds no route, and a query for a name finds no server on loopback. */
    if (network_counter("OutNoRoutes") || network_counter("NoPorts")) dprintf(report, "unreachable\n");
}
