/* The first process of every job. It builds the job's file system from the operations in its arguments,
 * starts the command, watches the process tree, and reports how it ended.
 *
 *   enter REPORT_FD [OPERATION ARGUMENT...]... -- COMMAND...
 *
 * It must be process 1 of a PID namespace, with every capability in its user namespace: when it exits,
 * the kernel kills whatever the command left behind. Report lines:
 *   error TEXT | rss SECONDS BYTES | limit memory BYTES | limit processes
 *   | stray ELF_MACHINE IS_HOST_TOOL PATH | request NAME | free BYTES | unreachable
 *   | cpu-files | length-file | wrote PATH | lifted PATH | end WAIT_STATUS SECONDS PEAK_BYTES EMULATED
 */
#include "enter.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int report;
static int as_user, on_terminal, sampling, traced_machine, watching;
static long long max_memory, max_processes;
static const char *start_in = "/";

void need(int ok, const char *what, const char *where) {
    if (ok) return;
    dprintf(report, "error can't %s %s: %s\n", what, where, strerror(errno));
    _exit(125);
}

static void make_parents(const char *path) {
    char *copy = strdup(path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(copy, 0755);
        *slash = '/';
    }
    free(copy);
}

static void put(const char *path, const char *text, int flags) {
    int fd = open(path, O_WRONLY | flags, 0755);
    need(fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text), "write", path);
    close(fd);
}

/* It has one time in every job, or make and Ninja would find it changed at each step. */
static void add_file(const char *path, const char *text) {
    make_parents(path), put(path, text, O_CREAT | O_TRUNC);
    need(!utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0), "date", path);
}

static void make_read_only(const char *path) {
    /* In a user namespace, a remount that drops one of the inherited flags is refused. */
    struct statvfs fs;
    need(!statvfs(path, &fs), "examine", path);
    unsigned long kept = fs.f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC);
    need(!mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, NULL), "protect", path);
}

int install_filter(struct sock_filter *code, size_t length, int flags) {
    struct sock_fprog program = {length, code};
    int result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    need(result >= 0 || flags, "install", "a seccomp filter");
    return result;
}

static void filter_from_hex(const char *hex) {
    size_t size = strlen(hex) / 2;
    unsigned char *code = malloc(size);
    for (size_t i = 0; i < size; i++) sscanf(hex + 2 * i, "%2hhx", code + i);
    install_filter((struct sock_filter *)code, size / sizeof(struct sock_filter), 0);
}

static void copy_if_there(const char *from, const char *to) {
    static char text[1 << 20];
    int fd = open(from, O_RDONLY);
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    if (size >= 0) text[size] = 0, make_parents(to), put(to, text, O_CREAT | O_TRUNC);
}

static void cover(const char *path) {
    if (access(path, F_OK)) return;
    need(!mount(path, path, NULL, MS_BIND | MS_REC, NULL), "cover", path);
    make_read_only(path);
}

static void raise_loopback(void) {
    struct ifreq device = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    need(!ioctl(fd, SIOCSIFFLAGS, &device), "bring up", "the loopback device");
    close(fd);
}

/* `way` is kernel, ptrace, or auto for the first that works. */
static void emulate(const char *way, const char *table, const char *rule, int machine) {
    char path[256];
    if (!strcmp(way, "ptrace") || mount("binfmt_misc", table, "binfmt_misc", 0, "")) {
        need(strcmp(way, "kernel"), "mount", "a private binfmt_misc, which needs Linux 6.7");
        traced_machine = machine;
        return;
    }
    snprintf(path, sizeof path, "%s/register", table);
    put(path, rule, 0);
}

static void set_limits(long long memory, long long processes) {
    max_memory = memory ? memory : sysconf(_SC_PHYS_PAGES) * (long long)getpagesize() / 10 * 9;
    max_processes = processes;
}

/* Carry out one operation, and return how many arguments it took. */
static int operate(const char *name, char **arg) {
#define IS(word) (!strcmp(name, word))
    if (IS("dir")) return make_parents(arg[0]), need(!mkdir(arg[0], 0755) || errno == EEXIST, "make", arg[0]), 1;
    if (IS("file")) return add_file(arg[0], arg[1]), 2;
    if (IS("bind")) return need(!mount(arg[0], arg[1], NULL, MS_BIND | MS_REC, NULL), "mount", arg[1]), 2;
    if (IS("try-bind")) return mount(arg[0], arg[1], NULL, MS_BIND, NULL), 2;
    if (IS("protect")) return make_read_only(arg[0]), 1;
    if (IS("mount")) return need(!mount(arg[0], arg[1], arg[0], 0, arg[2]), "mount", arg[0]), 3;
    if (IS("try-mount")) return mount(arg[0], arg[1], arg[0], 0, arg[2]), 3;
    if (IS("copy")) return copy_if_there(arg[0], arg[1]), 2;
    if (IS("cover")) return cover(arg[0]), 1;
    if (IS("link")) return need(!symlink(arg[0], arg[1]), "make", arg[1]), 2;
    if (IS("hostname")) return need(!sethostname(arg[0], strlen(arg[0])), "set", "the host name"), 1;
    if (IS("loopback")) return raise_loopback(), 0;
    if (IS("emulate")) return emulate(arg[0], arg[1], arg[2], atoi(arg[3])), 4;
    if (IS("watch")) return watch_for(atoi(arg[0])), watching = 1, 1;
    if (IS("strays")) return own_machine = atoi(arg[0]), refusing_strays = !strcmp(arg[1], "refuse"), 2;
    if (IS("strays-in")) return add_stray_folder(arg[0]), 1;
    if (IS("requests")) return tell_requests(atoi(arg[0])), 1;
    if (IS("submodule")) return add_submodule(arg[0]), 1;
    if (IS("lift")) return lift_all(arg[0]), 1;
    if (IS("aloud")) return telling_lookups = lookups_aloud = 1, 0;
    if (IS("writes")) return telling_writes = 1, 0;
    if (IS("root")) {
        need(!chdir(arg[0]) && !syscall(SYS_pivot_root, ".", ".") && !umount2(".", MNT_DETACH), "enter", arg[0]);
        return 1;
    }
    if (IS("filter")) return filter_from_hex(arg[0]), 1;
    if (IS("cpus")) return set_cpus(atoi(arg[0])), 1;
    if (IS("limits")) return set_limits(atoll(arg[0]), atoll(arg[1])), 2;
    if (IS("env")) return putenv(arg[0]), 1;
    if (IS("cd")) return start_in = arg[0], 1;
    if (IS("user")) return as_user = 1, 0;
    if (IS("terminal")) return on_terminal = 1, 0;
    if (IS("sample")) return sampling = 1, 0;
    errno = EINVAL;
    return need(0, "carry out", name), 0;
}

static void start(char **command) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    setsid();
    if (traced_machine) trace_me();
    if (on_terminal) ioctl(0, TIOCSCTTY, 0);
    struct rlimit core;
    getrlimit(RLIMIT_CORE, &core);
    core.rlim_cur = 0;
    setrlimit(RLIMIT_CORE, &core);
    /* When the machine runs out of memory, the job must go before the lab does. */
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0 && write(score, "800", 3) < 0) errno = 0;
    if (as_user) {
        /* A nested namespace: the same owner of files, but with no say over the mounts. */
        char uid[32], gid[32];
        snprintf(uid, sizeof uid, "1000 %d 1", getuid());
        snprintf(gid, sizeof gid, "1000 %d 1", getgid());
        need(!unshare(CLONE_NEWUSER), "create", "a user namespace");
        put("/proc/self/setgroups", "deny", 0);
        put("/proc/self/uid_map", uid, 0);
        put("/proc/self/gid_map", gid, 0);
    }
    need(!chdir(start_in), "enter", start_in);
    execv(command[0], command);
    need(0, "start", command[0]);
}

struct usage { long long processes, resident, private; };

static struct usage measure(void) {
    struct usage sum = {0};
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc)) && sum.processes <= max_processes;) {
        if (atoi(entry->d_name) <= 1) continue;
        char path[300], text[128] = "";
        long long resident = 0, shared = 0;
        snprintf(path, sizeof path, "/proc/%s/statm", entry->d_name);
        int fd = open(path, O_RDONLY);
        if (read(fd, text, sizeof text - 1) > 0) sscanf(text, "%*s %lld %lld", &resident, &shared);
        close(fd);
        sum.processes++;
        sum.resident += resident * getpagesize();
        sum.private += (resident - shared) * getpagesize();
    }
    if (proc) closedir(proc);
    return sum;
}

/* Forked processes share their pages, so the quick sum can be far too high. This one is slow and exact. */
static long long proportional_memory(void) {
    long long sum = 0, kib;
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        char line[300];
        snprintf(line, sizeof line, "/proc/%s/smaps_rollup", entry->d_name);
        FILE *file = atoi(entry->d_name) > 1 ? fopen(line, "r") : NULL;
        while (file && fgets(line, sizeof line, file))
            if (sscanf(line, "Pss: %lld", &kib) == 1) sum += kib * 1024;
        if (file) fclose(file);
    }
    if (proc) closedir(proc);
    return sum;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void finish(int status, double seconds, long long peak) {
    struct stat programs;
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    if (children.ru_maxrss * 1024LL > peak) peak = children.ru_maxrss * 1024LL;
    int emulated = watching ? saw_target_program : !stat("/lab/run/programs", &programs) && programs.st_size > 0;
    report_facts();
    dprintf(report, "end %d %.6f %lld %d\n", status, seconds, peak, emulated);
    _exit(0);
}

static void supervise(char **command) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    /* The tracer sees every exec call itself. It also stands in where the job can't have a listener. */
    int listener = listen_to_calls(own_machine && !traced_machine);
    if (listener < 0 && own_machine) traced_machine = own_machine;
    struct pollfd watched[] = {
        {signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN}, {listener, POLLIN}, {report, 0}};
    double began = now(), interval = sampling ? 0.01 : 0.05, next = began + interval;
    long long peak = 0;
    pid_t child = fork();
    need(child >= 0, "start", command[0]);
    if (!child) start(command);
    if (traced_machine) trace(child);
    for (int samples = 0, busy = 1;;) {
        double wait = busy ? 0 : next - now();
        poll(watched, 3, wait > 0 ? (int)(wait * 1000) + 1 : 0);
        if (watched[2].revents) _exit(125); /* The lab has gone. */
        if (watched[1].revents & POLLIN) answer_call(listener);
        struct signalfd_siginfo info;
        while (read(watched[0].fd, &info, sizeof info) > 0) continue;
        int status;
        pid_t changed = waitpid(-1, &status, WNOHANG | __WALL);
        busy = changed > 0;
        if (busy && WIFSTOPPED(status)) resume(changed, status, traced_machine);
        else if (changed == child) finish(status, now() - began, peak);
        if (now() < next) continue;
        keep_cores_if_asked();
        struct usage used = measure();
        sample_disk();
        if (used.resident > peak) peak = used.resident;
        if (sampling) dprintf(report, "rss %.3f %lld\n", now() - began, used.resident);
        if (sampling && ++samples % 500 == 0 && interval < 1) interval *= 2;
        next = now() + interval;
        int too_many = used.processes > max_processes;
        if (too_many || (used.private > max_memory && proportional_memory() > max_memory)) {
            kill(-1, SIGKILL);
            if (too_many) dprintf(report, "limit processes\n");
            else dprintf(report, "limit memory %lld\n", max_memory);
            finish(SIGKILL, now() - began, peak);
        }
    }
}

int main(int count, char **arg) {
    if (count < 4) return 125;
    report = atoi(arg[1]);
    fcntl(report, F_SETFD, FD_CLOEXEC);
    errno = EPERM;
    need(getpid() == 1, "run outside", "a PID namespace");
    max_memory = max_processes = 1LL << 62;
    umask(022);
    clearenv();
    for (arg += 2; strcmp(*arg, "--"); arg++) arg += operate(*arg, arg + 1);
    supervise(arg + 1);
}
