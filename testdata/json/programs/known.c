// `main` calls `heavy` and `light`, which both spin in `spin`.

// samply misplaces code that shares the file's first page with the headers.
const char padding[8192] = {1};

__attribute__((noinline)) void spin(long steps) {
    for (volatile long step = 0; step < steps; step++) {
    }
}

__attribute__((noinline)) void heavy(void) { spin(90000000); }

__attribute__((noinline)) void light(void) { spin(30000000); }

int main(void) {
    heavy();
    light();
    return 0;
}
