#pragma once

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Gives the softmax of a float tensor, in its dtype, computed in at least float32. A line with NaN, with infinity, or
/// with nothing but negative infinity is NaN throughout.
Tensor softmax(const Tensor& source, int64_t dim);

}  // namespace tensorspan
