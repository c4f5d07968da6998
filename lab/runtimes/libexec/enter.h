/* What the parts of `enter` share. */
#pragma once
#define _GNU_SOURCE
#include <linux/filter.h>
#include <stddef.h>
#include <sys/types.h>

/* enter.c: unless `ok`, report "can't WHAT WHERE" and end the job. */
void need(int ok, const char *what, const char *where);
/* Unless there are `flags`, which old kernels lack, a failure ends the job too. */
int install_filter(struct sock_filter *code, size_t length, int flags);
extern int report;

/* guests.c: which files are programs of the emulated architecture. */
struct launch {
    char words[16384]; /* The ELF file, then the arguments that replace argv[0], each ended by a zero. */
    size_t size;
    int is_script;
    char real[4096]; /* The ELF file's path, with no links in it. */
    int machine;     /* Its e_machine, or 0 if the call leads to no ELF file. */
    int is_host_tool; /* It was linked by $HOSTCC. */
};
int names_image_file(pid_t thread, unsigned long path_address);
void path_of(pid_t thread, int folder, unsigned long path_address, char *whole); /* 2 * PATH_MAX bytes */
void note_write(pid_t thread, int folder, unsigned long path_address);
int starts_guest(pid_t thread, int machine, int folder, unsigned long path_address, struct launch *launch);

/* trace.c: emulation where the kernel has no binfmt table for a namespace. */
void trace_me(void);
void trace(pid_t child);
void resume(pid_t thread, int status, int machine);

/* answers.c: system calls that `enter` answers or watches. */
extern int saw_target_program;
void set_cpus(int count);
void watch_for(int machine);
int listen_to_calls(int with_exec);
void answer_call(int listener);

/* facts.c: what the job's programs were seen to do. */
extern int own_machine, refusing_strays, telling_requests, telling_writes;
void add_stray_folder(const char *folder);
int is_refused(const struct launch *launch);
void tell_requests(int ptrace_number);
size_t ptrace_message_size(void);
void tell(pid_t thread, const char *lead, const char *text);
void note_request(pid_t thread, int call, const unsigned long long *arguments);
void sample_disk(void);
void report_facts(void);

/* lookups.c: what programs looked for in vain. */
extern int telling_lookups, lookups_aloud;
void add_submodule(const char *path);
size_t filter_lookups(struct sock_filter *code, unsigned action);
int note_lookup(pid_t thread, int call, const unsigned long long *arguments);

/* lifts.c: renames and links work in an overlay too. */
size_t filter_lifts(struct sock_filter *code, unsigned action);
int lift_for(pid_t thread, int call, const unsigned long long *arguments);
void lift_all(const char *overlay);
int own_rename(int folder, const char *from, int other, const char *to);

/* hang.c and core.c: cores of a job that the lab is about to stop. */
void keep_cores_if_asked(void);
void write_core(int process, int core);
