// Sleeps 3 x 100 ms in one function and 100 ms in another.

#include <time.h>

static const struct timespec nap = {0, 100000000};

void sleep_thrice(void) {
    for (int i = 0; i < 3; i++) nanosleep(&nap, NULL);
}

void sleep_once(void) { nanosleep(&nap, NULL); }

int main(void) {
    sleep_thrice();
    sleep_once();
    return 0;
}
