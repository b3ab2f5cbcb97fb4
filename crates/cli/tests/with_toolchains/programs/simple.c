/* main > work > spin. Given an argument, it then says so and waits for its input to end. */

#include <unistd.h>

#include "spin.h"

CALLED void work(void) { spin(); RETURN_HERE; }

int main(int argc, char **argv) {
    char byte;
    work();
    return argc > 1 && (write(1, "\n", 1) != 1 || read(0, &byte, 1) != 0);
}
