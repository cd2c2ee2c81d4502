#include "core/os/features.h"

bool tensorspan::os::has(Feature) { return false; }
