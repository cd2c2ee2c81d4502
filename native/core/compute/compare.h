#pragma once

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Two finite elements agree when |a - b| <= absolute + relative * |b|.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

struct Comparison {
  /// This counts the elements that do not agree.
  int64_t count = 0;
  /// This counts those of them that are NaN on one side only. They have no distance.
  int64_t nan_count = 0;
  /// This is the greatest |a - b|, whether or not it is within the tolerance.
  double largest = 0;
  /// This is where that first occurs, in row-major order. -1 when it is 0.
  int64_t position = -1;
};

/// Compares the values of two tensors of one shape, and of any dtypes and strides. Nothing is rounded before it is
/// compared. NaN agrees with NaN, 0 with -0, and an infinity with itself alone. Threaded, and makes no tensor.
Comparison compare(const Tensor& a, const Tensor& b, Tolerance tolerance);

/// Gives how many bytes differ between two tensors of one shape and dtype.
int64_t count_different_bytes(const Tensor& a, const Tensor& b);

}  // namespace tensorspan
