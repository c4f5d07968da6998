/* Keep cores of a job that hangs. The lab asks by making the folder, just before it kills the job. There `enter`
 * leaves `taken`, then N.core and N.program for each process that it chose, then `done`.
 */
#include "enter.h"
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define FOLDER "/tmp/.lab-hang"
enum { MOST_PROCESSES = 1024, MOST_CORES = 4 };
static const rlim_t LARGEST_CORE = 4ul << 30;

static struct process { int id, thread, parent, is_emulated; char program[PATH_MAX]; } all[MOST_PROCESSES];
static int count;

/* A number of 0 is left out of the name. */
static int make(const char *name, int number) {
    char path[64];
    snprintf(path, sizeof path, FOLDER "/%.0d%s", number, name);
    return open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
}

/* Return the letter of a process's state, or Z if it has gone. */
static char state_of(int id, int *parent) {
    char text[1024], state = 'Z';
    snprintf(text, sizeof text, "/proc/%d/stat", id);
    FILE *file = fopen(text, "r");
    if (file && fgets(text, sizeof text, file) && strrchr(text, ')')) sscanf(strrchr(text, ')'), ") %c %d", &state, parent);
    if (file) fclose(file);
    return state;
}

/* The first thread may have ended, and /proc then knows nothing by the process's own id. */
static int live_thread(int id) {
    char path[64];
    int thread = 0, parent;
    snprintf(path, sizeof path, "/proc/%d/task", id);
    DIR *threads = opendir(path);
    for (struct dirent *entry; threads && !thread && (entry = readdir(threads));)
        if (state_of(atoi(entry->d_name), &parent) != 'Z') thread = atoi(entry->d_name);
    if (threads) closedir(threads);
    return thread;
}

static struct process *with_id(int id) {
    for (struct process *one = all; one < all + count; one++)
        if (one->id == id) return one;
    return NULL;
}

static void list_processes(void) {
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && count < MOST_PROCESSES && (entry = readdir(proc));) {
        struct process *one = &all[count];
        char path[300];
        if ((one->id = atoi(entry->d_name)) <= 1) continue;
        snprintf(path, sizeof path, "/proc/%d/exe", one->thread = live_thread(one->id));
        if (readlink(path, one->program, PATH_MAX - 1) < 0) continue;
        state_of(one->id, &one->parent);
        one->is_emulated = !strncmp(one->program, "/lab/", 5) && strstr(one->program, "/qemu-");
        if (one->is_emulated) *one->program = 0;
        count++;
    }
    FILE *started = fopen("/lab/run/programs", "r");
    char program[PATH_MAX];
    for (int id; started && fscanf(started, "%d %4095[^\n]", &id, program) == 2;)
        if (with_id(id) && with_id(id)->is_emulated) strcpy(with_id(id)->program, program);
    /* A forked child is in no log. */
    for (struct process *one = all; one < all + count; one++)
        if (!*one->program && with_id(one->parent)) strcpy(one->program, with_id(one->parent)->program);
}

static int is_built(const struct process *one) {
    return strncmp(one->program, "/usr/", 5) && strncmp(one->program, "/lab/", 5) && strncmp(one->program, "/opt/", 5);
}

static int is_leaf(const struct process *one) {
    for (struct process *other = all; other < all + count; other++)
        if (other->parent == one->id) return 0;
    return 1;
}

/* Where `enter` traces the job, each signal stops a thread until it is passed on. */
static void let_run(int id) {
    char path[64];
    for (int status, thread; (thread = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        snprintf(path, sizeof path, "/proc/%d/task/%d", id, thread);
        long signal = status >> 16 || WSTOPSIG(status) == SIGSTOP ? 0 : WSTOPSIG(status);
        if (WIFSTOPPED(status) && !access(path, F_OK)) ptrace(PTRACE_CONT, thread, 0, signal);
    }
}

/* Only QEMU knows the guest's registers. It writes them when a signal ends the guest, and few handle this one. */
static void copy_emulators_core(int id, int thread, int core) {
    char path[64], folder[PATH_MAX] = "", pattern[64];
    snprintf(path, sizeof path, "/proc/%d/cwd", thread);
    if (readlink(path, folder, sizeof folder - 1) < 0 || chdir(folder)) return;
    struct rlimit limit;
    prlimit(id, RLIMIT_CORE, NULL, &limit);
    limit.rlim_cur = limit.rlim_max < LARGEST_CORE ? limit.rlim_max : LARGEST_CORE;
    prlimit(id, RLIMIT_CORE, &limit, NULL);
    kill(id, SIGTRAP), kill(id, SIGCONT);
    for (int waits = 0; waits < 500 && live_thread(id); waits++) let_run(id), usleep(10000);
    snprintf(pattern, sizeof pattern, "qemu_*_%d.core", id);
    DIR *files = opendir(".");
    for (struct dirent *entry; files && (entry = readdir(files));) {
        if (fnmatch(pattern, entry->d_name, 0)) continue;
        for (int file = open(entry->d_name, O_RDONLY); sendfile(core, file, NULL, 1 << 30) > 0;) continue;
        unlink(entry->d_name);
    }
}

void keep_cores_if_asked(void) {
    if (access(FOLDER, F_OK) || make("taken", 0) < 0) return;
    kill(-1, SIGSTOP);
    list_processes();
    int cores = 0;
    /* Shells and runners only wait for the program that hangs. */
    for (int by_leaves = 0; by_leaves < 2 && !cores; by_leaves++)
        for (struct process *one = all + count; one-- > all && cores < MOST_CORES;) {
            if (!(by_leaves ? is_leaf(one) : is_built(one))) continue;
            dprintf(make(".program", ++cores), "%s", one->program);
            if (one->is_emulated) copy_emulators_core(one->id, one->thread, make(".core", cores));
            else write_core(one->thread, make(".core", cores));
        }
    make("done", 0);
    sleep(60); /* The lab kills the job now. */
}
