/* Burns some tens of milliseconds in spin > outer > inner, of which the last two are inlined. */

#define CALLED __attribute__((noinline, used))
#define INLINE static inline __attribute__((always_inline))
/* After a call, keeps it from becoming a jump. */
#define RETURN_HERE __asm__ volatile("")

INLINE unsigned long inner(unsigned long state) {
    for (int i = 0; i < 1000; i++) {
        state = state * 6364136223846793005 + 1;
        __asm__ volatile("" : "+r"(state));
    }
    return state;
}

INLINE void outer(void) {
    for (unsigned long i = 0; i < 25000; i++)
        inner(i);
}

static CALLED void spin(void) { outer(); }
