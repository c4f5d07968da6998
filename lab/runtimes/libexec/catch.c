/* Run a native command until any of its processes is about to die of a crash, then become a debugger
 * attached to it. Core files would be simpler, but most machines pipe them away to a crash reporter.
 * With $LAB_STOP_IN, the first program below that folder is caught as it starts.
 *
 *   catch SCRIPT DEBUGGER ARGUMENT...     (the crashed thread's id is added as the last argument)
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static int is_fatal(pid_t thread, int number) {
    if (number != SIGSEGV && number != SIGILL && number != SIGBUS && number != SIGFPE && number != SIGABRT &&
        number != SIGTRAP)
        return 0;
    char line[256];
    unsigned long long caught = 0;
    snprintf(line, sizeof line, "/proc/%d/status", thread);
    FILE *status = fopen(line, "r");
    while (status && fgets(line, sizeof line, status)) sscanf(line, "SigCgt: %llx", &caught);
    if (status) fclose(status);
    return !(caught >> (number - 1) & 1);
}

static int is_awaited(pid_t process) {
    char link[64], program[4096] = "";
    const char *folder = getenv("LAB_STOP_IN");
    snprintf(link, sizeof link, "/proc/%d/exe", process);
    return folder && readlink(link, program, sizeof program - 1) > 0 && !strncmp(program, folder, strlen(folder));
}

/* Returns the crashed thread, left stopped, or 0. */
static pid_t trace(const char *script) {
    int status;
    pid_t command = fork();
    if (!command) {
        raise(SIGSTOP);
        execl("/bin/bash", "bash", "-eo", "pipefail", "-c", script, NULL);
        _exit(127);
    }
    waitpid(command, &status, WUNTRACED);
    long follow = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    if (ptrace(PTRACE_SEIZE, command, 0, follow)) return perror("ptrace"), kill(command, SIGKILL), 0;
    kill(command, SIGCONT);
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            if (thread == command) break;
            continue;
        }
        if (status >> 16 == PTRACE_EVENT_EXEC && is_awaited(thread)) {
            kill(thread, SIGSTOP);
            ptrace(PTRACE_DETACH, thread, 0, 0);
            return thread;
        }
        long number = status >> 16 ? 0 : WSTOPSIG(status);
        if (number && is_fatal(thread, number)) {
            fprintf(stderr, "[lab] caught SIG%s\n", sigabbrev_np(number));
            ptrace(PTRACE_DETACH, thread, 0, SIGSTOP);
            return thread;
        }
        ptrace(PTRACE_CONT, thread, 0, number);
    }
    return 0;
}

int main(int count, char **arg) {
    int result[2];
    pid_t crashed = 0;
    if (count < 3 || pipe2(result, O_CLOEXEC)) return 125;
    /* Yama lets a debugger attach only to its descendants. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* The tracer is a process of its own, because its exit lets go of every thread at once. */
    pid_t tracer = fork();
    if (!tracer) {
        crashed = trace(arg[1]);
        _exit(write(result[1], &crashed, sizeof crashed) < 0);
    }
    close(result[1]);
    waitpid(tracer, NULL, 0);
    if (read(result[0], &crashed, sizeof crashed) < 0 || !crashed) return 99;
    memmove(arg + 1, arg + 2, (count - 2) * sizeof *arg);
    if (asprintf(&arg[count - 1], "%d", crashed) < 0) return 125;
    execvp(arg[1], arg + 1);
    perror(arg[1]);
    return 127;
}
