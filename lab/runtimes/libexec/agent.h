/* What the parts of `agent` share. */
#pragma once
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>

enum { MOST = 4 << 20 };

/* A frame is a letter, its length in four little-endian bytes, and that many bytes. */
struct frame {
    char kind;
    uint32_t size;
    char *data; /* Followed by a zero; valid until the next frame. */
};

/* agent.c */
struct frame receive(void);
void reply(char kind, const void *data, size_t size);
/* Unless `ok`, the request will be answered with an error. Returns `ok`. */
int check(int ok, const char *what, const char *where);

/* job.c */
void run_job(struct frame request);

/* tree.c */
void take_tree(const char *folder);
void give_tree(const char *folder);
void remove_tree(const char *path);
