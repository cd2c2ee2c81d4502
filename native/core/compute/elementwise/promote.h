#pragma once

#include "core/compute/elementwise/elementwise.h"

namespace tensorspan::elementwise {

enum class Category { Bool, Integer, Float, Complex };

Category category_of(DType dtype);
inline bool is_unsigned(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::UInt64; }
/// Tells whether the dtype is a float, or a pair of floats, of under four bytes each.
inline bool is_narrow_float(DType dtype) {
  return category_of(dtype) >= Category::Float && info(real_dtype(dtype)).item_size < 4;
}

/// Gives PyTorch's `promote_types`, extended to the dtypes that it refuses. None for uint64 with a signed integer.
std::optional<DType> promote(DType a, DType b);

/// Gives PyTorch's `result_type`: within a category, a tensor with dims outranks one without, which outranks a number.
std::optional<DType> common_dtype(const Operand& a, const Operand& b);

/// Tells whether the integer dtype holds the integer.
bool fits(const Number& number, DType dtype);

}  // namespace tensorspan::elementwise
