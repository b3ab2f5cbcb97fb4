#include "spin.h"

CALLED void in_plugin(void) { spin(); RETURN_HERE; }
