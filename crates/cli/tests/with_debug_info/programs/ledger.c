extern volatile int level;

static __attribute__((noinline)) int tally(int amount)
{
    return level - amount;
}

int book(int amount)
{
    level = amount;
    return tally(amount) + 5;
}
