#include "core/os/file_writers.h"

bool tensorspan::os::is_open_for_writing(int) { return false; }
