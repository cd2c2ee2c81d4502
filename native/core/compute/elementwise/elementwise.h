#pragma once

#include <variant>
#include <vector>

#include "core/tensor/tensor.h"

// These operations work on each element, or on each pair by NumPy's broadcasting. Results are contiguous and in shared
// memory. docs/compute.md gives the rules for dtypes.
namespace tensorspan::elementwise {

/// A number is an operand that is no tensor, and so has no width of its own.
struct Number {
  /// The dtype is `Bool`, `Int64` for any integer, or `Float32` for any float.
  DType dtype;
  double real;
  /// These are the low 64 bits of an integer, which is from -2^63 to 2^64 - 1.
  uint64_t bits;
};

using Operand = std::variant<Tensor, Number>;

/// An operation is known by its place in one of these lists.
std::vector<const char*> unary_names();
std::vector<const char*> binary_names();

Tensor unary(size_t index, const Tensor& x);
Tensor binary(size_t index, const Operand& a, const Operand& b);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

}  // namespace tensorspan::elementwise
