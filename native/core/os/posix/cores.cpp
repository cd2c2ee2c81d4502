#include "core/os/cores.h"

#include <algorithm>
#include <thread>

size_t tensorspan::os::core_count() { return std::max(1U, std::thread::hardware_concurrency()); }
