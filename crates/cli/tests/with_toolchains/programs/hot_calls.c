/* Spends its time where other code is entered: in the vDSO and signal delivery. */

#include <signal.h>
#include <time.h>

#include "spin.h"

CALLED void through_vdso(void) {
    struct timespec now;
    for (int i = 0; i < 3000000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

CALLED void handler(int number) {}

CALLED void through_signals(void) {
    signal(SIGUSR1, handler);
    for (int i = 0; i < 100000; i++)
        raise(SIGUSR1);
}

int main(void) {
    through_vdso();
    through_signals();
    return 0;
}
