/* The interpreter that binfmt_misc starts for an emulated program. It takes the CPU from a read-only file,
 * not from QEMU_CPU, so a child that clears its environment still gets the same one.
 *
 * With binfmt's P flag the arguments are: this program, the file, the file's own argv[0], the rest.
 * Built with -DRESUME it is what trace.c starts instead, with the call's own arguments.
 * /lab/emulator holds QEMU's path and options, one to a line; {pid} in one stands for the process id,
 * and {time} for the nanoseconds since the machine started.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char *contents(const char *path) {
    static char buffer[16384], *free_space = buffer;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return NULL;
    char *text = free_space;
    ssize_t size = read(fd, text, sizeof buffer / 2 - 1);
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
    int log = open("/lab/run/programs", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (log >= 0) dprintf(log, "%d %s\n", getpid(), program), close(log);

    char **qemu = calloc(count + strlen(options) + 8, sizeof *qemu), **next = qemu;
    for (char *line; (line = strsep(&options, "\n"));)
        if (*line) *next++ = with_time(with_pid(line));
    /* `lab shell --gdb` names the program that must wait for the debugger. */
    char *debugged = contents("/lab/debug");
    if (debugged && !strncmp(program, debugged, strlen(debugged)))
        *next++ = "-g", *next++ = with_pid("/lab/run/gdb.{pid}");
    *next++ = "-0";
    *next++ = arg[2];
    *next++ = "--";
    *next++ = arg[1];
    memcpy(next, arg + 3, (count - 3) * sizeof *arg);
    execv(qemu[0], qemu);
    perror("qemu: the lab's emulator did not start");
    return 126;
}
