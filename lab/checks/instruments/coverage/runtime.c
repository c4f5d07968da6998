/* Goes in front of preprocessed C and C++, so it can include nothing. A link needs no flag or library for it.
 * The file is shared by all processes, and keeps what they ran however they end. */

/* By names that no program gives to functions of its own, as it may `open` and `close`. */
extern int __lab_open(const char *, int, ...) __asm__("__open64"), __lab_close(int) __asm__("__close");
extern int __lab_ftruncate(int, long) __asm__("ftruncate64");
extern void *__lab_mmap(void *, unsigned long, int, int, int, long) __asm__("mmap64");

/* For what runs before the constructor, such as a resolver of indirect functions. */
__attribute__((weak, visibility("hidden"))) char __lab_early[@LINES@] = {0};
__attribute__((weak, visibility("hidden"))) volatile char *__lab_hits = __lab_early;

/* It reads first, so that threads don't fight over the cache line. */
static __inline__ int __lab_hit(int line) {
    if (!__lab_hits[line]) __lab_hits[line] = 1;
    return 0;
}

__attribute__((constructor(101))) static void __lab_map_hits(void) {
    int file, line;
    char *hits;
    if (__lab_hits != __lab_early) return;
    file = __lab_open("/lab/records/hits-@ARCH@", 0102 /* O_RDWR | O_CREAT */, 0666);
    if (file < 0 || __lab_ftruncate(file, @LINES@)) return;
    hits = (char *)__lab_mmap(0, @LINES@, 3 /* PROT_READ | PROT_WRITE */, 1 /* MAP_SHARED */, file, 0);
    __lab_close(file);
    if (hits == (char *)-1) return;
    __lab_hits = hits;
    for (line = 0; line < @LINES@; line++)
        if (__lab_early[line]) hits[line] = 1;
}
