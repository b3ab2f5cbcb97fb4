/* Reaches `spin` by each path that is hard to unwind. */

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static volatile int size = 100;

CALLED void with_alloca(void) {
    char *buffer = alloca(size);
    __asm__ volatile("" : : "r"(buffer) : "memory");
    spin();
    RETURN_HERE;
}

/* GCC describes this frame with DWARF expressions. */
CALLED void realigned(void) {
    _Alignas(128) char aligned[128];
    char varying[size];
    __asm__ volatile("" : : "r"(aligned), "r"(varying) : "memory");
    with_alloca();
    RETURN_HERE;
}

CALLED void *in_thread(void *unused) { spin(); RETURN_HERE; return unused; }
CALLED void in_child(void) { spin(); RETURN_HERE; }
CALLED void after_exec(void) { spin(); RETURN_HERE; }
CALLED void handler(int number) { spin(); RETURN_HERE; }
CALLED void interrupted(void) { raise(SIGUSR1); RETURN_HERE; }
CALLED int compare(const void *a, const void *b) { spin(); RETURN_HERE; return 0; }
CALLED __attribute__((noreturn)) void never_returns(void) { spin(); _exit(0); }
CALLED void ends_in_call(void) { never_returns(); }

int main(int argc, char **argv) {
    if (argc > 1) {
        after_exec();
        return 0;
    }
    realigned();
    pthread_t thread;
    pthread_create(&thread, 0, in_thread, 0);
    pthread_join(thread, 0);
    if (fork() == 0) {
        in_child();
        execl(argv[0], argv[0], "again", NULL);
    }
    wait(0);
    signal(SIGUSR1, handler);
    interrupted();
    char pair[2] = {0};
    qsort(pair, 2, 1, compare);
    ((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "in_plugin"))();
    ends_in_call();
}
