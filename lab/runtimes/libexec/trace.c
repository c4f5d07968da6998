/* Emulation for kernels before 6.7, where a namespace can't have a binfmt table of its own.
 *
 * A seccomp filter stops every process at exec, and at no other call. If the file is a guest, the call is
 * pointed at /lab/libexec/resume (exec.c) instead, which finds what was meant in /lab/run/exec.PID. The kernel
 * does the stopping, so static programs and cleared environments make no difference.
 */
#include "enter.h"
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined __x86_64__
#define OWN_ARCH AUDIT_ARCH_X86_64
#define CALL(r) (r).orig_rax
#define FIRST(r) (r).rdi
#define SECOND(r) (r).rsi
#define STACK(r) (r).rsp
#elif defined __aarch64__
#define OWN_ARCH AUDIT_ARCH_AARCH64
#define CALL(r) (r).regs[8]
#define FIRST(r) (r).regs[0]
#define SECOND(r) (r).regs[1]
#define STACK(r) (r).sp
#else
#error "the lab runs on x86_64 and aarch64 machines"
#endif

void trace_me(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, OWN_ARCH, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_execve, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_execveat, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_TRACE),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    raise(SIGSTOP);
    install_filter(code, sizeof code / sizeof *code, 0);
}

void trace(pid_t child) {
    long options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                   PTRACE_O_TRACESECCOMP;
    waitpid(child, NULL, WUNTRACED);
    need(!ptrace(PTRACE_SEIZE, child, 0, options), "use", "ptrace, which emulation needs before Linux 6.7");
    kill(child, SIGCONT);
}

static char *note_of(pid_t thread, char *path) { return sprintf(path, "/lab/run/exec.%d", thread), path; }

/* Only these 24 bytes go on the stack, below the red zone: a vfork child's stack can be tiny. */
typedef union { char text[24]; long words[3]; } short_path;

static void redirect(pid_t thread, int machine) {
    /* The kernel answers ENOEXEC for the second, which is a text file. */
    static const short_path helper = {"/lab/libexec/resume"}, no_program = {"/lab/emulator"};
    const short_path *instead = &helper;
    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    struct launch launch;
    char note[64];
    if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &all)) return;
    int at = CALL(registers) == SYS_execveat;
    unsigned long long *path = at ? &SECOND(registers) : &FIRST(registers);
    if (starts_guest(thread, machine, at ? (int)FIRST(registers) : AT_FDCWD, *path, &launch)) {
        unlink(note_of(thread, note));
        int file = open(note, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        need(write(file, launch.is_script ? "S" : "E", 1) == 1 && write(file, launch.words, launch.size) > 0, "write", note);
        close(file);
    } else if (is_refused(&launch)) {
        instead = &no_program;
    } else {
        return;
    }
    *path = (STACK(registers) - 128 - sizeof *instead) & ~15ULL;
    int done = !ptrace(PTRACE_POKEDATA, thread, *path, instead->words[0]) &&
               !ptrace(PTRACE_POKEDATA, thread, *path + 8, instead->words[1]) &&
               !ptrace(PTRACE_POKEDATA, thread, *path + 16, instead->words[2]) &&
               !ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &all);
    need(done || errno == ESRCH, "emulate", launch.words);
}

void resume(pid_t thread, int status, int machine) {
    long event = status >> 16, number = WSTOPSIG(status);
    unsigned long former;
    char from[64], to[64];
    if (event == PTRACE_EVENT_SECCOMP) redirect(thread, machine);
    /* A thread that calls exec takes over its process's id. */
    if (event == PTRACE_EVENT_EXEC && !ptrace(PTRACE_GETEVENTMSG, thread, 0, &former) && (pid_t)former != thread)
        own_rename(AT_FDCWD, note_of(former, from), AT_FDCWD, note_of(thread, to));
    if (event == PTRACE_EVENT_STOP && number != SIGTRAP) ptrace(PTRACE_LISTEN, thread, 0, 0);
    else ptrace(PTRACE_CONT, thread, 0, event ? 0 : number);
}
