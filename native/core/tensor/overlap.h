#pragma once

#include <span>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Tells whether any byte is reached twice by the elements of these host tensors, which all lie in `range`. Two columns
/// of a matrix interleave, but reach none twice. It visits every element.
bool elements_overlap(std::span<const Tensor* const> tensors, std::span<const std::byte> range);

}  // namespace tensorspan
