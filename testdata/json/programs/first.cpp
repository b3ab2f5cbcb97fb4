#include "shapes.h"

int first() { return Sum<3>::value; }
