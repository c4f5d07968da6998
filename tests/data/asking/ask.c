/* ask WAY [UNLUCKY]: learns something of the CPU in one WAY, and fails if that is UNLUCKY. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

/* Each way gives the vector length in bytes, or whether the CPU has dotprod. */
long length(void) {
    long bytes;
    __asm__ volatile(".arch_extension sve\n rdvl %0, #1" : "=r"(bytes));
    return bytes;
}
static long dotprod_in(unsigned long features) { return !!(features & HWCAP_ASIMDDP); }

#ifdef LIBRARY
static long yes(void) { return 1; }
static long no(void) { return 0; }
static void *pick(unsigned long features) { return dotprod_in(features) ? yes : no; }
long picked(void) __attribute__((ifunc("pick")));
#else
static sigjmp_buf back;
static long seen;
static void on_illegal(int signal) { siglongjmp(back, 1); }
static void on_signal(int signal, siginfo_t *info, void *context) {
    for (unsigned *part = (void *)((ucontext_t *)context)->uc_mcontext.__reserved; part[0]; part += part[1] / 4)
        if (part[0] == 0x53564501) seen = (unsigned short)part[2];
}
static void *in_thread(void *unused) { return (void *)length(); }
static long in_auxv(unsigned long *entry) {
    while (entry[0] != AT_HWCAP) entry += 2;
    return dotprod_in(entry[1]);
}
static char *contents(const char *path) {
    static _Alignas(8) char text[4096];
    return read(open(path, O_RDONLY), text, sizeof text - 1) > 0 ? text : "";
}
static long status_of(pid_t child) {
    int status;
    return waitpid(child, &status, 0), WEXITSTATUS(status);
}

static long learn(const char *way, char **environment) {
    static atomic_long counter;
    unsigned long value;
#define WAY(name) if (!strcmp(way, name))
    WAY("nothing") return counter += strlen(memcpy(malloc(99), way, 8)), -1;
    WAY("instruction") return length();
    WAY("proc") return atol(contents("/proc/sys/abi/sve_default_vector_length"));
    WAY("prctl") return prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK;
    WAY("syscall") return syscall(SYS_prctl, PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK;
    WAY("frame") {
        sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
        return raise(SIGUSR1), seen;
    }
    WAY("generated") {
        unsigned *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        code[0] = 0x04bf5020, code[1] = 0xd65f03c0; /* rdvl x0, #1; ret */
        return ((long (*)(void))code)();
    }
    WAY("thread") {
        pthread_t thread;
        return pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, (void **)&value), value;
    }
    WAY("fork") return (value = fork()) ? status_of(value) * 16 : (_exit(length() / 16), 0);
    WAY("child") return (value = fork()) ? status_of(value) * 16 : execle("/build/ask", "ask", "exit", NULL, NULL);
    WAY("exit") exit(length() / 16);
    WAY("library") return ((long (*)(void))dlsym(dlopen("/build/libask.so", RTLD_NOW), "length"))();
    struct sockaddr address = {AF_UNIX, "\0length"};
    int door = socket(AF_UNIX, SOCK_STREAM, 0);
    WAY("server") {
        bind(door, &address, sizeof address), listen(door, 1), value = length();
        if (!fork()) _exit(write(accept(door, NULL, NULL), &value, sizeof value) < 0);
        return 0;
    }
    WAY("client") return connect(door, &address, sizeof address) || read(door, &value, sizeof value) < 0 ? -1 : value;
    WAY("getauxval") return dotprod_in(getauxval(AT_HWCAP));
    WAY("cpuinfo") return !!strstr(contents("/proc/cpuinfo"), "asimddp");
    WAY("sysfs") return !!strstr(contents("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"), "d0c");
    WAY("auxv") return in_auxv((void *)contents("/proc/self/auxv"));
    WAY("stack") {
        while (*environment++) continue;
        return in_auxv((void *)environment);
    }
    WAY("mrs") {
        __asm__ volatile("mrs %0, id_aa64isar0_el1" : "=r"(value));
        return value >> 44 & 15;
    }
    WAY("ifunc") return ((long (*)(void))dlsym(dlopen("/build/libask.so", RTLD_NOW), "picked"))();
    WAY("trial") {
        signal(SIGILL, on_illegal);
        if (sigsetjmp(back, 1)) return 0;
        __asm__ volatile(".inst 0x4e809400" ::: "v0"); /* sdot */
        return 1;
    }
    abort();
}

int main(int count, char **words, char **environment) {
    long learnt = learn(words[1], environment);
    if (count > 2) return learnt == atol(words[2]);
    printf("%ld\n", learnt);
}
#endif
