/* System calls that `enter` answers in the kernel's place, or only watches. A job can have one listener. */
#include "enter.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

int saw_target_program;
static int pretended_cpus, watched_machine;

/* Use CPUs 0..count-1. Where the machine lacks them, answer for the kernel when a program asks. */
void set_cpus(int count) {
    cpu_set_t allowed, wanted;
    CPU_ZERO(&wanted);
    sched_getaffinity(0, sizeof allowed, &allowed);
    int all_there = 1;
    for (int cpu = 0; cpu < count; cpu++) all_there &= !!CPU_ISSET(cpu, &allowed);
    for (int cpu = 0, taken = 0; cpu < CPU_SETSIZE && taken < count; cpu++)
        if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &wanted), taken++;
    need(!sched_setaffinity(0, sizeof wanted, &wanted), "set", "the CPU affinity");
    pretended_cpus = all_there ? 0 : count;
}

/* In a VM no emulator tells that a program of the target's started, so exec calls are watched instead. */
void watch_for(int machine) { watched_machine = machine; }

/* Before Linux 5.5, a listener can't let a call go on. */
static int can_continue(void) {
    struct utsname kernel;
    return !uname(&kernel) && strverscmp(kernel.release, "5.5") >= 0;
}

int listen_to_calls(int with_exec) {
    int is_needed = pretended_cpus || watched_machine || telling_requests || telling_writes || telling_lookups;
    if (!is_needed && !with_exec && !can_continue()) return -1;
    unsigned on_exec = watched_machine || with_exec ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW;
    unsigned on_request = telling_requests ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW;
    struct sock_filter code[] = {
        /* The C library opens every file by this call. The lab's own programs lie below 4 GiB. */
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, telling_writes ? SYS_openat : -1, 0, 6),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer) + 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 3, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET, O_WRONLY | O_RDWR | O_CREAT, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sched_getaffinity, 0, 1),
        BPF_STMT(BPF_RET, pretended_cpus ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sched_setaffinity, 0, 1),
        BPF_STMT(BPF_RET, pretended_cpus ? SECCOMP_RET_ERRNO | 0 : SECCOMP_RET_ALLOW),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_execve, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_execveat, 0, 1),
        BPF_STMT(BPF_RET, on_exec),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 0, 4),
        /* `enter` is under this filter too, and would wait for itself. Unlike QEMU, it lies below 4 GiB. */
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer) + 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 7, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, ptrace_message_size(), 4, 5),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_prlimit64, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, RLIMIT_AS, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, RLIMIT_DATA, 0, 1),
        BPF_STMT(BPF_RET, on_request),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_filter all[64];
    size_t first = filter_lookups(all, SECCOMP_RET_USER_NOTIF);
    if (can_continue()) first += filter_lifts(all + first, SECCOMP_RET_USER_NOTIF);
    memcpy(all + first, code, sizeof code);
    int listener = install_filter(all, first + sizeof code / sizeof *code, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    need(listener >= 0 || !is_needed, "install", "a seccomp listener");
    return listener;
}

static void answer_affinity(const struct seccomp_notif *call, struct seccomp_notif_resp *answer) {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (int cpu = 0; cpu < pretended_cpus; cpu++) CPU_SET(cpu, &mask);
    size_t size = (pretended_cpus + 63) / 64 * 8;
    struct iovec here = {&mask, size}, there = {(void *)call->data.args[2], size};
    answer->val = size;
    if (call->data.args[1] < size) answer->error = -EINVAL;
    else if (process_vm_writev(call->pid, &here, 1, &there, 1, 0) < 0) answer->error = -EFAULT;
}

/* The shell and tools that the lab put in place of the machine's own are listed under /lab/stand-ins. */
static void note_program(pid_t thread, const struct launch *launch) {
    char listed[PATH_MAX + 32];
    snprintf(listed, sizeof listed, "/lab/stand-ins%s", launch->real);
    saw_target_program |= access(listed, F_OK) != 0;
    int log = open("/lab/run/programs", O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0644);
    if (log >= 0) dprintf(log, "%d %s\n", thread, launch->real), close(log); /* As exec.c does. */
}

/* Return the error that the call gets, or 0. */
static int watch_exec(const struct seccomp_notif *call) {
    struct launch launch;
    int at = call->data.nr == SYS_execveat, folder = at ? (int)call->data.args[0] : AT_FDCWD;
    if (!watched_machine && names_image_file(call->pid, call->data.args[at])) return 0;
    if (starts_guest(call->pid, watched_machine, folder, call->data.args[at], &launch))
        note_program(call->pid, &launch);
    return is_refused(&launch) ? -ENOEXEC : 0;
}

void answer_call(int listener) {
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call)) return;
    struct seccomp_notif_resp answer = {.id = call.id};
    if (call.data.nr == SYS_sched_getaffinity) {
        answer_affinity(&call, &answer);
    } else if (lift_for(call.pid, call.data.nr, call.data.args)) {
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    } else {
        int is_lookup = note_lookup(call.pid, call.data.nr, call.data.args);
        if (call.data.nr == SYS_execve || call.data.nr == SYS_execveat) answer.error = watch_exec(&call);
        else if (call.data.nr == SYS_openat && !is_lookup) note_write(call.pid, call.data.args[0], call.data.args[1]);
        else if (!is_lookup) note_request(call.pid, call.data.nr, call.data.args);
        if (!answer.error) answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
