/* Write the core file of a stopped native process. The kernel's own goes where the machine's settings send it. */
#include "enter.h"
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/procfs.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A backtrace needs the stacks and the loader's lists, and neither is in a larger mapping. */
enum { MOST_SEGMENTS = 8192, LARGEST_SEGMENT = 1 << 28, PIECE = 1 << 16 };

static int open_of(int process, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", process, name);
    return open(path, O_RDONLY);
}

static void add_note(int core, int type, const void *data, size_t size) {
    struct { Elf64_Nhdr header; char name[8]; } note = {{5, size, type}, "CORE"};
    (void)!writev(core, (struct iovec[]){{&note, sizeof note}, {(void *)data, size}}, 2);
}

static void add_threads(int process, int core) {
    DIR *threads = fdopendir(open_of(process, "task"));
    for (struct dirent *entry; threads && (entry = readdir(threads));) {
        struct elf_prstatus status = {.pr_pid = atoi(entry->d_name)};
        if (!status.pr_pid) continue;
        ptrace(PTRACE_SEIZE, status.pr_pid, 0, 0); /* `enter` may be its tracer already. */
        ptrace(PTRACE_INTERRUPT, status.pr_pid, 0, 0);
        struct iovec registers = {&status.pr_reg, sizeof status.pr_reg};
        int waits = 0;
        while (ptrace(PTRACE_GETREGSET, status.pr_pid, NT_PRSTATUS, &registers) && ++waits < 20) usleep(5000);
        if (waits < 20) add_note(core, NT_PRSTATUS, &status, sizeof status);
    }
}

/* Most of a stack was never touched, and stays a hole in the file. */
static void copy_segment(int memory, int core, const Elf64_Phdr *segment) {
    static char piece[PIECE], zeros[PIECE];
    for (size_t at = 0; at < segment->p_filesz; at += PIECE) {
        size_t left = segment->p_filesz - at;
        ssize_t size = pread(memory, piece, left < PIECE ? left : PIECE, segment->p_vaddr + at);
        if (size > 0 && memcmp(piece, zeros, size)) (void)!pwrite(core, piece, size, segment->p_offset + at);
    }
}

void write_core(int process, int core) {
    static Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Ehdr header;
    char text[4400], rights[5];
    if (read(open_of(process, "exe"), &header, sizeof header) != sizeof header) return;
    off_t notes = lseek(core, sizeof header + sizeof segments, SEEK_SET);
    add_threads(process, core);
    ssize_t size = read(open_of(process, "auxv"), text, sizeof text);
    add_note(core, NT_AUXV, text, size > 0 ? size : 0);
    size_t end = lseek(core, 0, SEEK_CUR), count = 1;
    segments[0] = (Elf64_Phdr){.p_type = PT_NOTE, .p_offset = notes, .p_filesz = end - notes};
    int memory = open_of(process, "mem");
    FILE *maps = fdopen(open_of(process, "maps"), "r");
    for (size_t low, high, file; maps && count < MOST_SEGMENTS && fgets(text, sizeof text, maps);) {
        if (sscanf(text, "%zx-%zx %4s %*s %*s %zu", &low, &high, rights, &file) != 4) continue;
        /* The debugger reads code from its file. */
        if (*rights != 'r' || (file && rights[2] == 'x') || high - low > LARGEST_SEGMENT) continue;
        segments[count] = (Elf64_Phdr){PT_LOAD, PF_R | PF_W, end, low, 0, high - low, high - low, 1};
        copy_segment(memory, core, &segments[count++]);
        end += high - low;
    }
    header.e_type = ET_CORE, header.e_phoff = sizeof header, header.e_phnum = count;
    header.e_entry = header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    (void)!pwritev(core, (struct iovec[]){{&header, sizeof header}, {segments, count * sizeof *segments}}, 2, 0);
    (void)!ftruncate(core, end);
}
