#pragma once

#include <string>
#include <string_view>

#include "core/base/error.h"
#include "core/tensor/label.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// Gives `dim` counted from the front, where there are `extra` more dims to choose from than `tensor` has.
inline size_t resolve_dim(std::string_view operation, const Tensor& tensor, int64_t dim, int64_t extra = 0) {
  const int64_t count = std::ssize(tensor.shape()) + extra;
  if (dim < -count || dim >= count) {
    fail(Code::Shape, operation, ": dim ", dim, " is out of range for ", dtype_and_shape(tensor), ".");
  }
  return static_cast<size_t>(dim < 0 ? dim + count : dim);
}

/// Gives the product of some of a tensor's dims, which cannot overflow.
inline int64_t product_of(std::span<const int64_t> dims) {
  int64_t product = 1;
  for (const int64_t dim : dims) product *= dim;
  return product;
}

}  // namespace tensorspan
