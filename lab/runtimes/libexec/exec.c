/* The interpreter that binfmt_misc starts for an emulated program. It takes the CPU from a read-only file,
 * not from QEMU_CPU, so a child that clears its environment still gets the same one.
 *
 * With binfmt's P flag the arguments are: this program, the file, the file's own argv[0], the rest.
 * Built with -DRESUME it is what trace.c starts instead, with the call's own arguments.
 * /lab/emulator holds QEMU's path and options, one to a line; {pid} in one stands for the process id,
 * and {time} for the nanoseconds since the machine started.
 * A hybrid image has host tools in /lab/host, which start in place of their twins; see images/host_tools.py.
 */
#define _GNU_SOURCE
#include "twins.h"
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static char *contents(const char *path) {
    static char buffer[3 * 8192], *free_space = buffer;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return NULL;
    char *text = free_space;
    ssize_t size = read(fd, text, sizeof buffer / 3 - 1);
    close(fd);
    free_space += size > 0 ? size + 1 : 1;
    return text;
}

static char *with(char *option, const char *name, long long value) {
    char *mark = strstr(option, name), *result;
    if (!mark || asprintf(&result, "%.*s%lld%s", (int)(mark - option), option, value, mark + strlen(name)) < 0)
        return option;
    return result;
}

static char *with_pid(char *option) { return with(option, "{pid}", getpid()); }

static char *with_time(char *option) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return with(option, "{time}", now.tv_sec * 1000000000LL + now.tv_nsec);
}

/* The script or module of the system's that an interpreter is asked to run, by its last name, or its command. */
static const char *script_in(char **arg) {
    for (; *arg && **arg == '-'; arg++)
        if (!strcmp(*arg, "-m") && arg[1]) return arg[1];
        else if (!strcmp(*arg, "-c")) return arg[1] && !strchr(arg[1], '/') ? arg[1] : NULL;
        else if (!strcmp(*arg, "-")) return NULL;
    if (!*arg || (strncmp(*arg, "/usr/", 5) && strncmp(*arg, "/bin/", 5))) return NULL;
    char *name = strrchr(*arg, '/') + 1;
    /* Of debhelper's many, these ask Perl for its own configuration. */
    if (!strncmp(name, "dh_", 3) && strcmp(name, "dh_perl") && strncmp(name, "dh_auto_", 8)) return "dh_";
    /* Automake's programs are also called by their versions. */
    return strndup(name, strstr(name, "-1.") ? (size_t)(strstr(name, "-1.") - name) : NAME_MAX);
}

/* Return only if `program` has no twin among the host tools. `arg` starts at its own argv[0]. */
static void start_host_tool(const char *program, int count, char **arg) {
    const char *script = script_in(arg + 1);
    char tool[2 * PATH_MAX];
    snprintf(tool, sizeof tool, "/lab/host%s.options", program);
    char *options = contents(tool), **all = calloc(count + (options ? strlen(options) : 0) + 2, sizeof *all);
    char **next = all;
    *next++ = arg[0];
    if (!arg[1] || strncmp(arg[1], "-cc1", 4)) /* Clang's inner commands must come first. */
        while (options) *next++ = strsep(&options, "\n");
    memcpy(next, arg + 1, (count - 1) * sizeof *arg);
    snprintf(tool, sizeof tool, "/lab/host%s", program);
    if (can_stand_in(tool, arg + 1)) execv(tool, all);
    if (!script || strncmp(program, "/usr/bin/", 9)) return;
    snprintf(tool, sizeof tool, "/lab/host/scripts/%s/%.255s", program + 9, script);
    if (can_stand_in(tool, arg + 1)) execv(tool, all);
}

#ifdef RESUME
/* The arguments as binfmt_misc would give them. The note is E or S, for a script, then `launch.words`. */
static char **as_from_binfmt(int *count, char **arg) {
    static char note[16385];
    char *path = with_pid("/lab/run/exec.{pid}");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, note, sizeof note);
    close(fd), unlink(path);
    if (size < 2 || *count < 1) return *count = 0, arg;
    char **all = calloc(*count + size + 3, sizeof *all), **next = all + 1;
    *next++ = note + 1;
    if (*note == 'E') *next++ = arg[0];
    else for (char *word = note + 1; word < note + size; word += strlen(word) + 1) *next++ = word;
    memcpy(next, arg + 1, (*count - 1) * sizeof *arg);
    *count += next - all - 1;
    return all;
}
#endif

int main(int count, char **arg) {
#ifdef RESUME
    arg = as_from_binfmt(&count, arg);
#endif
    char *options = contents("/lab/emulator");
    if (count < 3 || !options) {
        fputs("qemu: the lab's emulator is out of reach here\n", stderr);
        return 126;
    }
    char program[PATH_MAX];
    if (!realpath(arg[1], program)) snprintf(program, sizeof program, "%s", arg[1]);
    start_host_tool(program, count - 2, arg + 2);
    /* A linker with no twin, such as conda's, can't load the plugin that the machine's GCC names. */
    for (char **word = arg + 3, *plugin; *word; word++)
        if ((plugin = strstr(*word, "/liblto_onhost.so"))) memcpy(plugin, "/liblto_plugin.so", 17);
    int log = open("/lab/run/programs", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    sighandler_t before = signal(SIGXFSZ, SIG_IGN); /* The program's `ulimit -f` is not meant for the log. */
    if (log >= 0) dprintf(log, "%d %s\n", getpid(), program), close(log);
    signal(SIGXFSZ, before);

    char **qemu = calloc(count + strlen(options) + 10, sizeof *qemu), **next = qemu;
    for (char *line; (line = strsep(&options, "\n"));)
        if (*line) *next++ = with_time(with_pid(line));
    /* `lab shell --gdb` names the program that must wait for the debugger. */
    char *debugged = contents("/lab/debug");
    if (debugged && !strncmp(program, debugged, strlen(debugged)))
        *next++ = "-g", *next++ = with_pid("/lab/run/gdb.{pid}");
    /* QEMU takes `ulimit -s unlimited` for 8 MiB. */
    struct rlimit stack;
    if (!getrlimit(RLIMIT_STACK, &stack) && stack.rlim_cur == RLIM_INFINITY) *next++ = "-s", *next++ = "1024M";
    *next++ = "-0";
    *next++ = arg[2];
    *next++ = "--";
    *next++ = arg[1];
    memcpy(next, arg + 3, (count - 3) * sizeof *arg);
    execv(qemu[0], qemu);
    perror("qemu: the lab's emulator did not start");
    return 126;
}
