/* Stands in for a kernel and for a module: some functions with others inlined into them. */

#define INLINE static inline __attribute__((always_inline))

static volatile int counter;

INLINE void atomic_add(int amount) { counter += amount; }

INLINE void spin_lock(void) {
    while (counter)
        atomic_add(-1);
}

int read_block(int block) {
    spin_lock();
    return counter * block;
}

int write_block(int block) {
    atomic_add(block);
    spin_lock();
    return counter;
}
