/* Has frames whose size depends on SVE's vector length, and the augmentations B and G. It needs no C library. */

#include <arm_sve.h>

#define CALLED __attribute__((noinline))

static volatile long total;

CALLED void leaf(void *data) { __asm__ volatile("" : : "r"(data) : "memory"); }

CALLED void with_vector(void) {
    svint64_t vector = svdup_s64(total);
    leaf(&vector);
    total++;
}

CALLED void tagged(void) {
    __asm__(".cfi_mte_tagged_frame");
    with_vector();
    total++;
}

int main(void) {
    svint64_t first = svdup_s64(1), second = svdup_s64(2);
    leaf(&first);
    tagged();
    leaf(&second);
    return 0;
}

__asm__(".text\n.globl _start\n.type _start, %function\n_start:\n"
        ".cfi_startproc\n.cfi_undefined x30\nbl main\nmov x8, #93\nsvc #0\n.cfi_endproc\n"
        ".size _start, . - _start\n");
