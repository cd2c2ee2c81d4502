#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/base/task.h"
#include "core/item/item.h"

/// These functions give the elements of an item of any layout, as doubles, for statistics.cpp.
namespace tensorspan::item_elements {

using Bytes = std::span<const std::byte>;

/// Elements that are decoded at once, into the cache. A multiple of every quantized type's block.
inline constexpr size_t kBatch = 2048;

/// This struct holds the elements, in no order: those that `decode` finds in `data`, and those that have been counted
/// already.
struct Elements {
  std::optional<Tensor> data;
  size_t block_length = 1;
  size_t block_bytes = 1;
  /// `out` has room for twice `kBatch`.
  std::function<void(const std::byte* blocks, size_t count, double* out)> decode;
  std::vector<std::pair<double, uint64_t>> counted;
};

/// Reads the types that are counted, and then advances `task`. Throws `Code::Unsupported`, with a message fragment.
Elements elements_of(const Item& item, Task& task);

/// Works as `for_each_run` does, in runs of some megabytes that are whole multiples of `unit`.
void scan(const Tensor& tensor, size_t unit, const std::function<void(Bytes)>& sink);

}  // namespace tensorspan::item_elements
