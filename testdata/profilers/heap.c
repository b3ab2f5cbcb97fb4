/* Allocates in known amounts, and then burns CPU in known proportions.

   Bytes      Calls  Stack                      Fate
   1,000,000    100  main > cache > fill        Freed at the end
   4,000,000      1  main > spike               Freed at once. The peak is here, 5,000,000.
      64,000  1,000  main > churn               Each freed at once
     600,000     30  main > leak > fill         Never freed; 10 ms apart
       5,000      1  main > descend x 100       Freed at once */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void *volatile kept[100];
volatile unsigned long counter;

static inline __attribute__((always_inline)) void *fill(size_t size) { return memset(malloc(size), 1, size); }

void cache(void) {
  for (int i = 0; i < 100; i++) kept[i] = fill(10000);
}

void spike(void) {
  void *volatile block = malloc(4000000);
  free(block);
}

void churn(void) {
  for (int i = 0; i < 1000; i++) {
    void *volatile block = malloc(64);
    free(block);
  }
}

void leak(void) {
  for (int i = 0; i < 30; i++) {
    counter += (unsigned long)fill(20000) & 1;
    usleep(10000);
  }
}

void descend(int depth) {
  if (depth > 1) return descend(depth - 1);
  void *volatile block = malloc(5000);
  free(block);
}

void spin(int milliseconds) {
  for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
    for (int i = 0; i < 1000000; i++) counter++;
}

void heavy(void) { spin(600); }

void light(void) { spin(200); }

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "cpu") == 0) {
    heavy();
    light();
    return 0;
  }
  cache();
  spike();
  churn();
  leak();
  descend(100);
  for (int i = 0; i < 100; i++) free(kept[i]);
}
