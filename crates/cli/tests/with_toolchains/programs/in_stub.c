/* Points a PLT stub's slot at the stub, which then loops until a timer ends the program. Left to
 * chance, some processors never stop in so short a piece of code. */

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "spin.h"

static void stop(int number) { _exit(0); }

CALLED void through_plt(void) {
    unsigned char *stub, *jump;
    __asm__("lea getpid@PLT(%%rip), %0" : "=r"(stub));
    /* jmp *slot(%rip) */
    for (jump = stub; jump[0] != 0xff || jump[1] != 0x25; jump++) {}
    *(void *volatile *)(jump + 6 + *(int *)(jump + 2)) = stub;
    getpid();
    RETURN_HERE;
}

int main(void) {
    signal(SIGVTALRM, stop);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 50000}, 0);
    through_plt();
    return 0;
}
