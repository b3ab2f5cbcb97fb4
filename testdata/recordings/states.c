// Works, waits for a lock, sleeps and reads from a pipe, and prints how long each took by its own clock.
// Usage: states [ROUNDS [KILOBYTES]]    The work runs under that many kilobytes of stack.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int requests[2], answers[2];
static volatile unsigned long sum;

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void put(int pipe[2]) {
  if (write(pipe[1], "x", 1) != 1) exit(1);
}

static inline __attribute__((always_inline)) void get(int pipe[2]) {
  char byte;
  if (read(pipe[0], &byte, 1) != 1) exit(1);
}

KEPT void work(void) {
  for (unsigned long i = 0; i < 30000000; i++) sum += i * i % 7;
}

KEPT int descend(int kilobytes) {
  volatile char room[1000];
  room[0] = (char)kilobytes;
  if (kilobytes > 0) return descend(kilobytes - 1) + room[0];
  work();
  return room[0];
}

KEPT void wait_for_lock(void) {
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
  sum++;
}

KEPT void take_a_nap(void) {
  usleep(30000);
  sum++;
}

KEPT void read_answer(void) {
  get(answers);
  sum++;
}

static void *serve(void *unused) {
  pthread_setname_np(pthread_self(), "server");
  for (;;) {
    get(requests);
    pthread_mutex_lock(&mutex);
    put(answers);
    usleep(25000);
    pthread_mutex_unlock(&mutex);
    get(requests);
    usleep(20000);
    put(answers);
  }
  return unused;
}

int main(int count, char **words) {
  int rounds = count > 1 ? atoi(words[1]) : 10, kilobytes = count > 2 ? atoi(words[2]) : 0;
  long working = 0, locking = 0, napping = 0, reading = 0, start;
  pthread_t server;
  if (pipe(requests) || pipe(answers) || pthread_create(&server, NULL, serve, NULL)) return 1;
  for (int round = 0; round < rounds; round++) {
    start = now(), descend(kilobytes), working += now() - start;
    put(requests), get(answers);
    start = now(), wait_for_lock(), locking += now() - start;
    start = now(), take_a_nap(), napping += now() - start;
    put(requests);
    start = now(), read_answer(), reading += now() - start;
  }
  printf("{\"work\":%ld,\"wait_for_lock\":%ld,\"take_a_nap\":%ld,\"read_answer\":%ld}\n", working, locking, napping, reading);
  return 0;
}
