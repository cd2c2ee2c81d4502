#pragma once

#include "core/tensor/tensor.h"

namespace tensorspan {

struct TopK {
  Tensor values;
  /// The indices are int64.
  Tensor indices;
};

/// Gives the `k` largest or smallest values along `dim`, best first. NaN is the largest, and equal values keep their
/// order.
TopK topk(const Tensor& source, int64_t k, int64_t dim, bool largest);

}  // namespace tensorspan
