#pragma once

#include <vector>

#include "core/base/task.h"
#include "core/matmul/kernels.h"

namespace tensorspan::gemm {

/// This struct describes one dim of a batch. Steps count elements.
struct BatchDim {
  int64_t count;
  int64_t a_step;
  int64_t b_step;
};

/// A product is c [..., m, n] = a [..., m, k] times b [..., k, n]. No dim is zero. `c` is contiguous and overlaps
/// neither.
template <typename T>
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<const T> a;
  Matrix<const T> b;
  T* c;
  /// The dims come outermost first.
  std::vector<BatchDim> batch;
};

/// This function is defined for float, double, uint32_t and uint64_t.
template <typename T>
void multiply(Product<T> product, Task& task);

}  // namespace tensorspan::gemm
