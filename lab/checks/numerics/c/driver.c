/* Runs on the target, and does nothing but call the functions under test.

     driver LIBRARY         print the library's path, then the functions that it defines
     driver LIBRARY JOBS    write the jobs' results as frames

   Each job gets a process, so that a crash, a hang or a changed rounding mode touches no other. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "call.h"
#include "job.h"

enum { CANNOT_LOAD = 96, OWN_TROUBLE = 97 };

static int channel;
static const ElfW(Sym) *symbols, *symbols_end;
static const char *symbol_names;
static volatile struct { uint64_t call, in_call; } *progress; /* shared with the job's process */

static void give_up(const char *what) {
    fprintf(stderr, "ulp driver: %s: %s\n", what, strerror(errno));
    _exit(OWN_TROUBLE);
}

static const char *map_file(const char *path) {
    struct stat status;
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fstat(fd, &status)) give_up(path);
    const char *data = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED) give_up(path);
    close(fd);
    return data;
}

static void *load(const char *name) {
    void *library = dlopen(name, RTLD_NOW);
    /* A library may leave linking libm to the program. Its own definitions must still come first. */
    if (!library && dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL))
        library = dlopen(name, RTLD_NOW | RTLD_DEEPBIND);
    if (!library) {
        fprintf(stderr, "cannot load the library: %s\n", dlerror());
        _exit(CANNOT_LOAD);
    }
    return library;
}

static void read_symbols(const char *path) {
    const char *file = map_file(path);
    const ElfW(Ehdr) *header = (const void *)file;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++) {
        if (sections[i].sh_type != SHT_DYNSYM) continue;
        symbols = (const void *)(file + sections[i].sh_offset);
        symbols_end = symbols + sections[i].sh_size / sizeof *symbols;
        symbol_names = file + sections[sections[i].sh_link].sh_offset;
    }
}

static int is_function(const ElfW(Sym) *symbol) {
    int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC);
}

/* dlsym alone also searches what the library depends on, and would pass libm's sinf off as its own. */
static int defines(const char *name) {
    for (const ElfW(Sym) *s = symbols; s < symbols_end; s++)
        if (is_function(s) && !strcmp(symbol_names + s->st_name, name)) return 1;
    return 0;
}

static void send_all(const void *data, size_t size) {
    for (const char *at = data; size;) {
        ssize_t sent = write(channel, at, size);
        if (sent < 0 && errno != EINTR) give_up("write");
        if (sent > 0) at += sent, size -= sent;
    }
}

static struct frame make_frame(uint32_t kind, uint32_t value, uint32_t lanes) {
    return (struct frame){htole32(kind), htole32(value), htole32(lanes), htole32(progress->in_call),
                          htole64(progress->call)};
}

static void swap_if_big_endian(void *values, size_t count, int size) {
    if (BYTE_ORDER == LITTLE_ENDIAN) return;
    for (size_t i = 0; i < count; i++) {
        if (size == 4) ((uint32_t *)values)[i] = __builtin_bswap32(((uint32_t *)values)[i]);
        else ((uint64_t *)values)[i] = __builtin_bswap64(((uint64_t *)values)[i]);
    }
}

/* With room to spare: a call may use only half of the register that is loaded for it. */
static uint32_t x[2 * BLOCK + MOST_LANES], y[2 * BLOCK + MOST_LANES];
static struct { struct frame frame; uint32_t results[2 * BLOCK + MOST_LANES]; } out;

static uint32_t fill_block(const struct job *job, const char *table, uint64_t n) {
    if (!table) {
        uint32_t start, count = sweep_block(job, n, &start);
        if (!count) return 0;
        for (uint32_t i = 0; i < BLOCK; i++) x[i] = bits_of_rank(start + (i < count ? i : count - 1));
        return count;
    }
    uint64_t total = le64toh(*(const uint64_t *)table), from = n * BLOCK;
    if (from >= total) return 0;
    uint32_t count = total - from < BLOCK ? total - from : BLOCK;
    memcpy(x, table + 8 + from * job->size, count * job->size);
    memcpy(y, table + 8 + (total + from) * job->size, count * job->size);
    swap_if_big_endian(x, count, job->size);
    swap_if_big_endian(y, count, job->size);
    return count;
}

static void work(const struct job *job, void *function) {
    int bytes;
    caller *call = find_caller(job->abi, job->size, &bytes);
    if (!call) errno = ENOTSUP, give_up(job->abi);
    uint32_t lanes = job->lanes ? job->lanes : bytes / job->size, count;
    const char *table = is_sweep(job) ? NULL : map_file(job->table);
    if (job->ftz) flush_to_zero();
    for (uint64_t n = 0; (count = fill_block(job, table, n)); n++) {
        for (uint32_t i = 0; i < count; i += lanes) {
            size_t at = i * (job->size / 4);
            progress->call = n * BLOCK + i;
            progress->in_call = 1;
            call(function, x + at, y + at, out.results + at);
        }
        progress->in_call = 0;
        swap_if_big_endian(out.results, count, job->size);
        out.frame = make_frame(RESULTS, count * job->size, lanes);
        send_all(&out, sizeof out.frame + count * job->size);
    }
}

static struct frame supervise(const struct job *job, void *function) {
    sigset_t ended, before;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &ended, &before);
    pid_t child = fork();
    if (child < 0) give_up("fork");
    if (!child) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        work(job, function);
        fflush(stdout);
        _exit(0);
    }
    const struct timespec tick = {0, 100 * 1000 * 1000};
    int status, hung = 0;
    uint64_t seen = 0, ticks = 0;
    for (pid_t done; (done = waitpid(child, &status, WNOHANG)) != child;) {
        if (done < 0) give_up("waitpid");
        if (sigtimedwait(&ended, NULL, &tick) >= 0) continue;
        ticks = progress->in_call && progress->call == seen ? ticks + 1 : 0;
        seen = progress->call;
        if (ticks * 0.1 >= job->stall) hung = 1, kill(child, SIGKILL);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (hung) return make_frame(HUNG, 0, 0);
    if (WIFSIGNALED(status)) return make_frame(KILLED, WTERMSIG(status), 0);
    if (WEXITSTATUS(status) == OWN_TROUBLE && !progress->in_call) _exit(OWN_TROUBLE);
    return make_frame(EXITED, WEXITSTATUS(status), 0);
}

int main(int argc, char **argv) {
    /* What the library prints must go to the log, not among the results. */
    channel = fcntl(1, F_DUPFD_CLOEXEC, 100);
    dup2(2, 1);
    fcntl(channel, F_SETPIPE_SZ, 1 << 20);
    void *library = load(argv[1]);
    struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map)) give_up("dlinfo");
    read_symbols(map->l_name);
    if (argc == 2) {
        FILE *list = fdopen(channel, "w");
        fprintf(list, "%s\n", map->l_name);
        for (const ElfW(Sym) *s = symbols; s < symbols_end; s++)
            if (is_function(s)) fprintf(list, "%s\n", symbol_names + s->st_name);
        if (fclose(list)) give_up("write");
        _exit(0);
    }
    /* From memory: a function that calls exit() would move the position of a file that it shares. */
    struct stat status;
    if (stat(argv[2], &status)) give_up(argv[2]);
    FILE *jobs = fmemopen((void *)map_file(argv[2]), status.st_size, "r");
    if (!jobs) give_up(argv[2]);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED) give_up("mmap");
    fflush(stdout);
    for (struct job job; read_job(jobs, &job);) {
        progress->call = progress->in_call = 0;
        void *function = defines(job.symbol) ? dlsym(library, job.symbol) : NULL;
        struct frame end = function ? supervise(&job, function) : make_frame(MISSING, 0, 0);
        send_all(&end, sizeof end);
    }
    _exit(0);
}
