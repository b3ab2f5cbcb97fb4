/* GNU C lets one unit have several functions of a name. GCC describes them in reverse order, so
   there is a nested one on either side of the real one. */
volatile int level;

int early(int value)
{
    inline __attribute__((always_inline)) int adjust(int by) { return level = by + 1; }
    return adjust(value) * 2;
}

__attribute__((noinline)) int adjust(int by) { return level = by + 2; }

int main(int count, char **words)
{
    int sum = adjust(count) + !words;
    inline int adjust(int by) { return level = by + 3; }
    return adjust(sum) * 3;
}
