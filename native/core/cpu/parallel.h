#pragma once

#include <cstddef>
#include <functional>

#include "core/os/cores.h"

namespace tensorspan {

/// Runs `work(0)` to `work(count - 1)` on the calling thread and up to `most_threads - 1` new ones, starting them in
/// order. After one throws no more start, and the first exception is thrown again here.
///
/// This is for work that takes milliseconds and may block, as on a file or a GPU, so each call has threads of its own
/// whatever else is running. Kernels use `split_work`, whose threads are quicker to reach but serve one caller at a
/// time.
void parallel_for(size_t count, const std::function<void(size_t)>& work, size_t most_threads = os::core_count());

}  // namespace tensorspan
