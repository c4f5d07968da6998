/* Catches an access to a guard page, and records it for guard_pages.py.
 *
 * The program's own SIGSEGV handler is kept behind this one, and still gets every other fault.
 */
#include "guard.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

enum { SVE_GET_VL = 51, STACK = 16 };

static struct sigaction own;
static int watching;

struct walk {
    void **next, **end, *first;
};

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *data) {
    struct walk *walk = data;
    void *address = (void *)_Unwind_GetIP(context);
    if (walk->first && address != walk->first) return _URC_NO_REASON;
    walk->first = NULL, *walk->next++ = address;
    return walk->next < walk->end ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void unwind(void **frames, int most, void *first) {
    struct walk walk = {frames, frames + most, first};
    _Unwind_Backtrace(step, &walk);
    if (walk.next == frames) *walk.next++ = first;
    if (walk.next < walk.end) *walk.next = NULL;
}

void record(const char *line) {
    int file = open("/lab/records/guard", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (file >= 0) (void)!write(file, line, strlen(line)), close(file);
}

/* Appends each address as MODULE+OFFSET. A return address is moved back into its call. */
static char *with_frames(char *text, void *const *frames, int most, int first_is_exact) {
    static char path[PATH_MAX];
    for (int at = 0; at < most && frames[at]; at++) {
        char *address = (char *)frames[at] - (at || !first_is_exact);
        struct link_map *module;
        Dl_info info;
        if (!dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP)) text += sprintf(text, "\t+%p", address);
        else if (realpath(*module->l_name ? module->l_name : program, path))
            text += sprintf(text, "\t%s+%p", path, address - module->l_addr);
    }
    return text;
}

static void report(const struct slot *slot, const char *address, const char *access, void **stack) {
    static char line[(STACK + FRAMES + 1) * (PATH_MAX + 32)], reporting;
    while (__atomic_test_and_set(&reporting, __ATOMIC_ACQUIRE)) pause(); /* The first thread ends the process. */
    long distance = address < slot->block ? address - slot->block : address - slot->block - (long)slot->size;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char *mark = stpcpy(line, "fault\t");
    char *text = mark + sprintf(mark, "guard-pages: fault %lx, at offset %ld of a block of %zu\n", now.tv_nsec,
                                (long)(address - slot->block), slot->size);
    (void)!write(2, mark, text-- - mark);
    int vector = prctl(SVE_GET_VL, 0, 0, 0, 0);
    text += sprintf(text, "\t%s\t%ld\t%zu\t%d\t", access, distance, slot->size, vector < 0 ? 0 : vector & 0xFFFF);
    const unsigned char *code = stack[0];
    for (int at = 0; code && at < 15 && (!at || (uintptr_t)(code + at) % 4096); at++)
        text += sprintf(text, "%02x", code[at]);
    text = stpcpy(with_frames(text, stack, STACK, 1), "\tallocated");
    strcpy(with_frames(text, slot->allocated_at, FRAMES, 0), "\n");
    record(line);
}

static void die_of(int number) {
    sigset_t only;
    record_unguarded();
    __sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&only), sigaddset(&only, number), sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}

void report_padding(const struct slot *slot, const char *address) {
    report(slot, address, "padding", (void *[STACK]){NULL});
    die_of(SIGABRT);
}

static void report_access(const struct slot *slot, const char *address, const mcontext_t *machine) {
    const char *access = "access";
    void *stack[STACK] = {NULL}, *caller = NULL;
#if defined __x86_64__
    void *at = (void *)machine->gregs[REG_RIP];
    access = machine->gregs[REG_ERR] & 2 ? "store" : "load";
#elif defined __aarch64__
    void *at = (void *)machine->pc;
    caller = (void *)machine->regs[30];
#elif defined __riscv
    void *at = (void *)machine->__gregs[REG_PC];
#elif defined __s390x__
    void *at = (void *)machine->psw.addr;
#else
    void *at = (void *)machine->gp_regs[32];
#endif
    unwind(stack, STACK, at);
    if (!stack[1]) stack[1] = caller, stack[2] = NULL; /* Generated code has no tables to unwind by. */
    report(slot, address, access, stack);
}

static void on_fault(int number, siginfo_t *info, void *context) {
    const char *address = info->si_addr;
    struct slot *slot = info->si_code > 0 ? slot_near(address) : NULL;
    /* A program may protect its own blocks, and handle what comes of that. */
    if (slot && (address < slot->low || address >= slot->high)) {
        if (excuse_overread(slot, address, context)) return;
        report_access(slot, address, &((ucontext_t *)context)->uc_mcontext);
        die_of(number);
    }
    struct sigaction action = own;
    if (action.sa_flags & SA_RESETHAND) own = (struct sigaction){.sa_handler = SIG_DFL};
    if (action.sa_handler == SIG_IGN && info->si_code <= 0) return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) die_of(number);
    else if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, info, context);
    else action.sa_handler(number);
}

static void install(void) {
    struct sigaction action = own;
    action.sa_sigaction = on_fault;
    action.sa_flags = (own.sa_flags | SA_SIGINFO) & ~SA_RESETHAND;
    __sigaction(SIGSEGV, &action, NULL);
}

void watch_faults(void) { __sigaction(SIGSEGV, NULL, &own), install(), watching = 1; }

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number != SIGSEGV || !watching) return __sigaction(number, action, old);
    struct sigaction before = own;
    if (action) own = *action, install();
    if (old) *old = before;
    return 0;
}

/* Worker threads often block every signal, and a fault would then end the process with no report. */
int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    sigset_t others;
    if (set && how != SIG_UNBLOCK) {
        sigfillset(&others); /* It lacks the C library's own signals. */
        sigdelset(&others, SIGSEGV), sigandset(&others, &others, set), set = &others;
    }
    return syscall(SYS_rt_sigprocmask, how, set, old, _NSIG / 8);
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) { return sigprocmask(how, set, old) ? errno : 0; }

sighandler_t signal(int number, sighandler_t handler) {
    struct sigaction old;
    if (number != SIGSEGV) return ssignal(number, handler);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, &old);
    return old.sa_handler;
}
