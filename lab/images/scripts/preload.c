/* Preloaded into a hybrid image's host tools, so that they answer as the target's would. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <printf.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

int uname(struct utsname *name) {
    if (syscall(SYS_uname, name)) return -1;
    strcpy(name->machine, MACHINE);
    return 0;
}

/* Bash's own printf computes in `long double`, which is another type on each architecture.
 * So the text of each such number is kept, and the target's printf program formats it. */
extern int printf_builtin(void *) __attribute__((weak));
static char *last_text;
static long double last_value;

long double strtold(const char *text, char **end) {
    long double (*parse)(const char *, char **) = dlsym(RTLD_NEXT, "strtold");
    char *rest;
    long double value = parse(text, &rest);
    if (printf_builtin) free(last_text), last_text = strndup(text, rest - text), last_value = value;
    if (end) *end = rest;
    return value;
}

static int takes_long_double(const struct printf_info *info, size_t room, int *types, int *sizes) {
    if (!info->is_long_double) return -1;
    if (room) *types = PA_DOUBLE | PA_FLAG_LONG_DOUBLE;
    return 1;
}

static int copy_output(char **command, char **env, FILE *to) {
    int ends[2], size = 0, status = -1;
    if (pipe2(ends, O_CLOEXEC)) return -1;
    /* Bash's handler would take this child for one of its jobs. */
    sigset_t child_ended, before;
    sigemptyset(&child_ended), sigaddset(&child_ended, SIGCHLD), sigprocmask(SIG_BLOCK, &child_ended, &before);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions), posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    int failed = posix_spawn(&child, command[0], &actions, NULL, command, env);
    posix_spawn_file_actions_destroy(&actions), close(ends[1]);
    char text[512];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(ends[0], text, sizeof text))) > 0;)
        size += fwrite(text, 1, got, to);
    if (!failed) TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    close(ends[0]), sigprocmask(SIG_SETMASK, &before, NULL);
    return size ? size : -1;
}

static int format_on_target(FILE *stream, const struct printf_info *info, const void *const *arguments) {
    if (!info->is_long_double) return -2; /* glibc then formats it. */
    char format[64], locale[256], precision[16], whole[32];
    snprintf(format, sizeof format, "%%%s%s%s%s%s%s%.0d.*%c", info->left ? "-" : "", info->showsign ? "+" : "",
             info->space ? " " : "", info->alt ? "#" : "", info->group ? "'" : "", info->pad == '0' ? "0" : "",
             info->width, (char)info->spec);
    snprintf(locale, sizeof locale, "LC_ALL=%s", setlocale(LC_NUMERIC, NULL));
    snprintf(precision, sizeof precision, "%d", info->prec);
    /* An argument that is absent, or is a character's code, was not parsed, and is a whole number. */
    long double value = *(const long double *)arguments[0];
    int was_parsed = isnan(value) || (value == last_value && !signbit(value) == !signbit(last_value));
    snprintf(whole, sizeof whole, "%lld", was_parsed ? 0 : (long long)value);
    char *text = was_parsed && last_text && *last_text ? last_text : whole;
    return copy_output((char *[]){"/usr/bin/printf", format, precision, text, NULL}, (char *[]){locale, NULL}, stream);
}

__attribute__((constructor)) static void take_over_floats(void) {
    for (const char *letter = "aAeEfFgG"; printf_builtin && *letter; letter++)
        register_printf_specifier(*letter, format_on_target, takes_long_double);
}
