/* What the parts of `enter` share. */
#pragma once
#define _GNU_SOURCE
#include <linux/filter.h>
#include <stddef.h>
#include <sys/types.h>

/* enter.c: unless `ok`, report "can't WHAT WHERE" and end the job. */
void need(int ok, const char *what, const char *where);
int install_filter(struct sock_filter *code, size_t length, int flags);

/* guests.c: which files are programs of the emulated architecture. */
struct launch {
    char words[16384]; /* The ELF file, then the arguments that replace argv[0], each ended by a zero. */
    size_t size;
    int is_script;
    char real[4096]; /* The ELF file's path, with no links in it. */
};
int starts_guest(pid_t thread, int machine, int folder, unsigned long path_address, struct launch *launch);

/* trace.c: emulation where the kernel has no binfmt table for a namespace. */
void trace_me(void);
void trace(pid_t child);
void resume(pid_t thread, int status, int machine);

/* answers.c: system calls that `enter` answers or watches. */
extern int saw_target_program;
void set_cpus(int count);
void watch_for(int machine);
int listen_to_calls(void);
void answer_call(int listener);
