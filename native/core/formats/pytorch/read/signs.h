#pragma once

#include "core/tensor/tensor.h"

namespace tensorspan::pytorch {

/// PyTorch conjugates and negates lazily, and saves the values from before with these two bits.
struct Signs {
  bool is_conjugated = false;
  bool is_negated = false;
};

/// Whether `dtype` is a float or a complex number of 16 bits or more.
bool can_negate(DType dtype);

/// A copy of the bytes that `stored` spans, with the signs applied. Its strides are not negative.
Tensor with_signs(const Tensor& stored, Signs signs);

}  // namespace tensorspan::pytorch
