/* The agent's part in a job: what bubblewrap does for the sandbox. It starts `enter` in new namespaces.
 *
 * The request is zero-ended words: letters for options, then enter's command line, with 3 for its report.
 *   n  keep the network      s  keep standard error apart      t  give it a terminal      i  give it input
 * While it runs, the agent sends 1, 2 (the output) and 3 (the report), and takes
 *   0  input, or its end if empty      w  a struct winsize      x  kill the job
 */
#include "agent.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int map(const char *file, const char *format, int id) {
    int fd = open(file, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && dprintf(fd, format, id) > 0;
}

static void start(char **command, int streams[4], int user, int group) {
    for (int fd = 0; fd < 4; fd++) streams[fd] = fcntl(streams[fd], F_DUPFD_CLOEXEC, 10);
    for (int fd = 0; fd < 4; fd++) dup2(streams[fd], fd);
    if (map("/proc/self/setgroups", "deny", 0) && map("/proc/self/uid_map", "0 %d 1", user) &&
        map("/proc/self/gid_map", "0 %d 1", group))
        execv(command[0], command);
    dprintf(3, "error can't start %s in a user namespace: %s\n", command[0], strerror(errno));
    _exit(125);
}

static void obey(struct frame frame, pid_t job, int *input) {
    if (frame.kind == 'x') kill(job, SIGKILL);
    if (frame.kind == 'w') ioctl(*input, TIOCSWINSZ, frame.data);
    if (frame.kind == '0' && (!frame.size || write(*input, frame.data, frame.size) < 0)) close(*input), *input = -1;
}

static void relay(pid_t job, int ours[4]) {
    static char data[1 << 16];
    struct pollfd watched[] = {{0, POLLIN}, {ours[1], POLLIN}, {ours[2], POLLIN}, {ours[3], POLLIN}};
    for (int open_ends = 3; open_ends;) {
        poll(watched, 4, -1);
        if (watched[0].revents) obey(receive(), job, &ours[0]);
        for (int stream = 1; stream < 4; stream++) {
            if (!watched[stream].revents) continue;
            ssize_t size = read(ours[stream], data, sizeof data);
            if (size > 0) reply('0' + stream, data, size);
            else watched[stream].fd = -1, open_ends--;
        }
    }
    waitpid(job, NULL, 0);
}

void run_job(struct frame request) {
    char *options = request.data, **command = calloc(request.size + 1, sizeof *command), **next = command;
    for (char *word = options; (word += strlen(word) + 1) < request.data + request.size;) *next++ = word;
    int ours[4], theirs[4], ready = 1, user = getuid(), group = getgid();
    for (int stream = 0, ends[2]; stream < 4; stream++) {
        if (!check(!pipe2(ends, O_CLOEXEC), "make", "a pipe")) return;
        ours[stream] = ends[!stream], theirs[stream] = ends[!!stream];
    }
    int streams[] = {theirs[0], theirs[1], theirs[strchr(options, 's') ? 2 : 1], theirs[3]}, master, slave;
    if (strchr(options, 't') && (ready = check(!openpty(&master, &slave, NULL, NULL, NULL), "make", "a terminal"))) {
        for (int i = 0; i < 2; i++) dup3(master, ours[i], O_CLOEXEC), dup3(slave, theirs[i], O_CLOEXEC);
        close(master), close(slave);
    } else if (!strchr(options, 'i')) {
        int nothing = open("/dev/null", O_RDONLY);
        dup3(nothing, theirs[0], O_CLOEXEC), close(nothing);
    }
    long flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | SIGCHLD;
    pid_t job = ready ? syscall(SYS_clone, flags | (strchr(options, 'n') ? 0 : CLONE_NEWNET), 0, 0, 0, 0) : -1;
    if (!job) start(command, streams, user, group);
    check(job > 0, "create", "a user namespace");
    for (int stream = 0; stream < 4; stream++) close(theirs[stream]);
    if (job > 0) relay(job, ours);
    for (int stream = 0; stream < 4; stream++) close(ours[stream]);
    free(command);
}
