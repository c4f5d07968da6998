/* One thread fills a slot and raises a flag. The argument says how the other waits for that. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static int slot;
static atomic_int ready;

static void *fill(void *unused) {
    slot = 1;
    atomic_store_explicit(&ready, 1, memory_order_release);
    return unused;
}

static void wait_with(memory_order order) {
    while (!(order == memory_order_relaxed ? atomic_load_explicit(&ready, memory_order_relaxed) : atomic_load(&ready))) continue;
}

int main(int count, char **words) {
    pthread_t thread;
    pthread_create(&thread, NULL, fill, NULL);
    wait_with(strcmp(words[1], "acquire") ? memory_order_relaxed : memory_order_acquire);
#if defined FENCE
    atomic_thread_fence(memory_order_acquire);
#elif defined ASSEMBLY && defined __aarch64__
    __asm__ volatile("dmb ish" ::: "memory");
#elif defined ASSEMBLY
    __asm__ volatile("mfence" ::: "memory");
#endif
    int seen = slot;
    return pthread_join(thread, NULL), seen != 1;
}
