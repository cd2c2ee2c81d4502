#include "core/os/stopped_process.h"

bool tensorspan::os::is_stopped(ProcessId) { return false; }
