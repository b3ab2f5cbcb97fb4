// Spins in known functions: in the main thread, in a second thread and in a forked child.
// With an argument it spins until its parent dies.

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long total;

// Measures CPU time, so that a loaded machine gives as many samples as an idle one.
void spin(void) {
    struct timespec used;
    do {
        for (unsigned long i = 0; i < 200000; i++) total += i;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_sec == 0 && used.tv_nsec < 150000000);
}

void in_main(void) { spin(); }

void in_child(void) { spin(); }

void *in_thread(void *unused) {
    prctl(PR_SET_NAME, "worker");
    spin();
    return unused;
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(60);
        for (;;) in_main();
    }
    if (fork() == 0) {
        in_child();
        return 0;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    in_main();
    pthread_join(thread, NULL);
    wait(NULL);
    return 0;
}
