#pragma once

#include <algorithm>
#include <cstdint>

#include "core/cpu/threads.h"

namespace tensorspan {

/// Fewer elements than this take less time to add than to hand to another thread.
inline constexpr int64_t kLeastShare = 1 << 15;

/// `split_work` for results that do not depend on the ranges. Each thread gets one range, so that it finds that range
/// in its own cache in the next operation. Only long work is cut finer, which lets one thread make up for a slow one.
/// Ranges start at multiples of `least`.
template <typename Work>
void share_elements(int64_t count, int64_t least, const Work& work) {
  if (count < 2 * least) return work(int64_t{0}, count);
  const int64_t even = (count - 1) / (static_cast<int64_t>(thread_count()) * least) + 1;
  split_work(static_cast<size_t>(count), static_cast<size_t>(std::min<int64_t>(even, 16) * least),
             [&](size_t begin, size_t end) { work(static_cast<int64_t>(begin), static_cast<int64_t>(end)); });
}

}  // namespace tensorspan
