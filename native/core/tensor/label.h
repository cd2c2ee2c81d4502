#pragma once

#include <string>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Gives text such as "float32[2, 3]", for messages.
inline std::string dtype_and_shape(const Tensor& tensor) {
  return std::string(info(tensor.dtype()).name) + to_string(tensor.shape());
}

}  // namespace tensorspan
