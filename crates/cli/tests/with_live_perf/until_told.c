/* A parent and a child that spin until the file `stop` exists, or for a minute. */
#include <sys/wait.h>
#include <unistd.h>

static void spin(void) {
    alarm(60);
    while (access("stop", F_OK))
        for (volatile int i = 0; i < 1000000; i++) {}
}

static void in_child(void) { spin(); }

int main(void) {
    if (fork()) spin(); else in_child();
    wait(0);
    return 0;
}
