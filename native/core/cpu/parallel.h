#pragma once

#include <cstddef>
#include <functional>

#include "core/os/cores.h"

namespace tensorspan {

/// Runs `work(0)` to `work(count - 1)` on the calling thread and up to `most_threads - 1` new ones, starting them in
/// order. After one throws no more start, and the first exception is thrown again here. For work of milliseconds.
void parallel_for(size_t count, const std::function<void(size_t)>& work, size_t most_threads = os::core_count());

}  // namespace tensorspan
