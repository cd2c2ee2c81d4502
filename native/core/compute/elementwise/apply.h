#pragma once

#include <initializer_list>

#include "core/compute/elementwise/kernels.h"

namespace tensorspan::elementwise {

struct Input {
  const Operand& operand;
  /// The kernel takes the operand as this dtype.
  DType dtype;
};

/// Runs `kernel` over up to three inputs that broadcast to `shape`. What it writes, as `computed`, becomes a new tensor
/// of `dtype`.
Tensor apply(Kernel kernel, std::initializer_list<Input> inputs, DType computed, DType dtype, Dims shape);

/// Stores `number` as one element. An integer wraps.
void store(const Number& number, DType dtype, std::byte* out);

}  // namespace tensorspan::elementwise
