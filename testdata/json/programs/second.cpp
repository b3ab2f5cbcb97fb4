#include "shapes.h"

int second() { return Sum<2>::value; }
