// Uses the heap in the way that its argument names. Those in `wrong` overrun a block.
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

struct alignas(128) Wide {
    char bytes[128];
};
static sigjmp_buf back;
static char read_at(const void *block, long at) { return static_cast<const volatile char *>(block)[at]; }

static void right() {
    for (size_t alignment = 16; alignment <= 1 << 21; alignment *= 2) {
        void *block;
        assert(!posix_memalign(&block, alignment, 100) && uintptr_t(block) % alignment == 0);
        assert(malloc_usable_size(memset(block, 1, 100)) >= 100);
        free(block);
    }
    for (size_t size = 1; size < 300; size++) {
        char *text = static_cast<char *>(calloc(size, 1)), *copy;
        assert(!text[size - 1] && !text[0]);
        memset(text, 'a', size - 1);
        assert(strlen(text) == size - 1 && !strchr(text, 'b') && !strcmp(copy = strdup(text), text));
        assert(!memchr(text, 'b', size) && !memcmp(text = static_cast<char *>(realloc(text, 5000)), copy, size));
        free(text), free(copy);
    }
    std::vector<std::thread> threads;
    for (int count = 0; count < 4; count++)
        threads.emplace_back([] { for (int at = 0; at < 500; at++) std::vector<int>(at + 1).back() = 1; });
    if (!fork()) free(malloc(1)), _exit(0);
    for (auto &thread : threads) thread.join();
    wait(nullptr);
    signal(SIGSEGV, [](int) { siglongjmp(back, 1); });
    if (!sigsetjmp(back, 1)) read_at(nullptr, 0), abort();
}

static void wrong(const std::string &how) {
    if (how == "new") read_at(new Wide[2], 256);
    if (how == "before") read_at(malloc(64), -1);
    if (how == "huge-alignment") read_at(aligned_alloc(1 << 21, 8192), 8192);
    if (how == "padding") static_cast<volatile char *>(malloc(100))[103] = 1;
    if (how == "blocked") {
        sigset_t all;
        sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, nullptr);
        std::thread(read_at, malloc(64), 64).join();
    }
    if (how == "handled") {
        signal(SIGSEGV, [](int) { _exit(0); });
        read_at(malloc(64), 64);
    }
}

int main(int, char **words) {
    std::string how = words[1];
    if (how == "right") right();
    for (int count = 0; how == "many" && count < 150000; count++) *static_cast<char *>(malloc(8)) = 1;
    wrong(how);
}
