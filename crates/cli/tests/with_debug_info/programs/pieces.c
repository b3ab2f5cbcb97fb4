/* At -O3, GCC clones `spread`, splits `drain` and moves a part of `guard` away. */
#include <stdio.h>

volatile int level;

static __attribute__((noinline)) int spread(int value, int steps)
{
    int sum = 0;
    for (int step = 0; step < steps; step++)
        sum += level * value + step / steps;
    return sum;
}

#define REPORT(tag) printf(tag "1%d", level), printf(tag "2%d", level), printf(tag "3%d", level)

int drain(int count)
{
    if (__builtin_expect(count < 64, 1))
        return 0;
    while (count--)
        REPORT("a"), REPORT("b"), REPORT("c"), REPORT("d"), REPORT("e"), REPORT("f"), REPORT("g");
    return level;
}

__attribute__((cold, noinline)) void complain(int value) { level = value; }

__attribute__((noinline)) int guard(int value)
{
    if (value > 500) {
        complain(value);
        complain(level);
        level--;
    }
    return level * value;
}

/* A call to itself on its own line, which is not a rest. */
static inline int halve(int n) { return n < 2 ? level : halve(n / 2) * halve(n / 3); }

int fill(int value) { return spread(value, 4) + spread(level, 4); }

int main(int count, char **words)
{
    int sum = drain(count) + drain(level) + guard(count) + halve(count) + !words;
    return sum + fill(count) + spread(count, level);
}
