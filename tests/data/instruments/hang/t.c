/* With an argument, two threads take two locks in opposite orders. */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

static void take(pthread_mutex_t *one, pthread_mutex_t *other) {
    pthread_mutex_lock(one), pthread_barrier_wait(&both), pthread_mutex_lock(other);
}
static void *backward(void *unused) { return take(&second, &first), unused; }
static void forward(void) { take(&first, &second); }
static void *idle(void *unused) { return pause(), unused; }

int main(int count, char **words) {
    pthread_t thread;
    if (count < 2) return 0;
    pthread_barrier_init(&both, NULL, 2);
    for (int index = 0; index < 4; index++) pthread_create(&thread, NULL, index < 3 ? idle : backward, NULL);
    if (count > 2) pthread_exit(NULL);
    forward();
}
