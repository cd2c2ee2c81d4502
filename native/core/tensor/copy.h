#pragma once

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Gives a contiguous copy in shared memory, bit for bit. Counted in the copy statistics.
Tensor clone(const Tensor& source);

/// Packs the view whose first element is at `first` into `out`, in row-major order. Neither needs to be aligned, and
/// they must not overlap. Not counted.
void copy_strided(const std::byte* first, DType dtype, std::span<const int64_t> shape, std::span<const int64_t> strides,
                  std::byte* out);

/// Packs `count` elements of `item_size` bytes that lie `step` elements apart, on this thread.
void copy_run(const std::byte* first, size_t item_size, int64_t step, int64_t count, std::byte* out);

/// Gives `source`, or a contiguous copy where reading it row by row would miss the cache on every element. Not counted.
Tensor untransposed(const Tensor& source);

}  // namespace tensorspan
