#include "spin.h"

namespace shapes {
template <typename T> struct Box {
    CALLED T operator()(T value) const { spin(); RETURN_HERE; return value; }
    __attribute__((always_inline)) T open(T value) const { return (*this)(value) + 1; }
};
}

namespace {
CALLED int hidden(int value) { return shapes::Box<int>().open(value) * 3; }
}

struct Guard {
    CALLED ~Guard() { spin(); RETURN_HERE; }
};

CALLED void thrower(int value) { if (value) throw value; }

/* The destructor runs from the cold part of this function. */
CALLED void guarded(int value) {
    Guard guard;
    thrower(value);
}

int main(int argc, char **) {
    try { guarded(hidden(argc)); } catch (int) {}
}
