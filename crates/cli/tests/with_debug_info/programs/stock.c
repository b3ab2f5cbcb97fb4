/* Tests find lines by their comments. `mark` leaves a label at each copy of its line, which tells
   where the copies are without any debug information. */
#include <stdio.h>
#include <stdlib.h>

#define mark(name) __asm__ volatile("mark_" #name "_%=: nop" ::: "memory")

volatile int level;
int book(int);

static inline __attribute__((always_inline)) int bump(int amount)
{
    mark(bump); /* first in bump */
    level = amount;
    return level * 3; /* last in bump */
}

static inline __attribute__((always_inline)) void only_inlined(void)
{
    mark(only_inlined);
}

static __attribute__((noinline)) int tally(int amount)
{
    return bump(amount) + 1;
}

int verify(int amount)
{
    if (amount == 4711) { /* first in verify */
        puts("refused"); /* in the rest of verify */
        abort();
    }
    /* no code */
    return bump(amount) + tally(amount);
}

int never_called(int amount)
{
    return bump(amount) - 1;
}

int (*volatile hook)(int) = bump;

int main(int count, char **words)
{
    int sum = bump(count);
    only_inlined();
    return sum + verify(sum) + book(sum) + hook(!words);
}
