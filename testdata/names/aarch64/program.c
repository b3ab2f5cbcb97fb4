/* Has the kinds of frame that unwinding on aarch64 must get through. It needs no C library. */

#define CALLED __attribute__((noipa))

static volatile long total;

static inline __attribute__((always_inline)) long system_call(long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}

/* Keeps its return address in the link register. */
CALLED void leaf(void) { total++; }

static inline __attribute__((always_inline)) void inlined(void) {
    leaf();
    total++;
}

CALLED void with_alloca(long size) {
    volatile char *buffer = __builtin_alloca(size);
    buffer[0] = 1;
    inlined();
}

CALLED void nested(void) {
    with_alloca(40);
    total++;
}

CALLED void handler(void) {
    leaf();
    total++;
}

/* A leaf, so only the signal frame has its return address. */
CALLED void interrupted(void) {
    system_call(129 /* kill */, system_call(172 /* getpid */, 0, 0, 0, 0), 10 /* SIGUSR1 */, 0, 0);
    total++;
}

void sigreturn_trampoline(void);

int main(void) {
    static const struct { void (*handler)(void); long flags; void (*restorer)(void); long mask; } action = {
        handler, 0x04000000 /* SA_RESTORER */, sigreturn_trampoline, 0};
    system_call(134 /* rt_sigaction */, 10, (long)&action, 0, 8);
    nested();
    interrupted();
    return 0;
}

/* Like the kernel's, the trampoline has no call frame information. */
__asm__(".text\n.globl _start\n.type _start, %function\n_start:\n"
        ".cfi_startproc\n.cfi_undefined x30\nbl main\nmov x8, #93\nsvc #0\n.cfi_endproc\n"
        ".size _start, . - _start\nnop\n"
        ".type sigreturn_trampoline, %function\nsigreturn_trampoline:\nmov x8, #139\nsvc #0\n"
        ".size sigreturn_trampoline, . - sigreturn_trampoline\n");
