#pragma once

#include <array>

#include "core/base/task.h"
#include "core/item/item.h"

namespace tensorspan {

/// These are the statistics of a tensor's elements, or for complex ones of their magnitudes. All but the three counts
/// leave out what is not finite.
struct Statistics {
  uint64_t finite = 0;
  uint64_t nan = 0;
  uint64_t infinite = 0;
  /// The extremes are null when nothing is finite. The extremes of 64-bit integers are exact.
  Value min;
  Value max;
  Value mean;
  /// The bins are equal ranges from `min` to `max`. Where those are the same, everything is in the first.
  std::array<uint64_t, 16> histogram{};
};

/// Measures a dense, quantized or checked sparse item, a few megabytes at a time. A dense or quantized one may be
/// unread. Advances `task` by about the item's bytes. Throws `Code::Unsupported`, with a message fragment, for values
/// that cannot be decoded.
Statistics statistics_of(const Item& item, Task& task);

}  // namespace tensorspan
