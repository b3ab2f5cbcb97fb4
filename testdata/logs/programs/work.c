// `work spin` computes, `work leak` misuses the heap, and `work wait` parks two threads.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

static volatile long sink;
static pthread_barrier_t started;

INLINED void mix(long rounds) {
    for (long i = 0; i < rounds; i++) sink += i;
}
APART void spin(void) { mix(20000000); }

INLINED char *grab(size_t size) { return malloc(size); }
APART char *small(void) { return grab(1000); }
APART char *large(void) { return grab(40000); }
APART void overrun(char *block) { sink = block[1000]; }

INLINED void rest(void) { pause(); }
APART void park(void) { rest(); }
APART void ready(void) { sink++; }

static void *worker(void *spins) {
    pthread_setname_np(pthread_self(), "pool 1 io");
    pthread_barrier_wait(&started);
    if (spins) spin(); else park();
    return NULL;
}

int main(int argc, char **argv) {
    char mode = argc > 1 ? argv[1][0] : 's';
    if (mode == 'l') {
        char *block = small();
        overrun(block);
        block = large();
        block = NULL;
        return 0;
    }
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, worker, mode == 's' ? &thread : NULL);
    pthread_barrier_wait(&started);
    if (mode == 's') {
        spin();
        return pthread_join(thread, NULL);
    }
    usleep(200000);
    ready();
    park();
}
