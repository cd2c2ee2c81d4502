#pragma once

#include <variant>

#include "core/tensor/tensor.h"

// Operations on each element, or on each pair by NumPy's broadcasting. Results are contiguous and in shared memory.
// docs/compute.md gives the rules for dtypes.
namespace tensorspan::elementwise {

/// src/native/elementwise.ts numbers these two alike.
enum class Unary { Neg, Abs, Sqr, Relu, Sqrt, Recip, Exp, Log, Sin, Cos, Tanh, Silu, Gelu, GeluTanh };
enum class Binary { Add, Sub, Mul, Div, FloorDiv, Pow, Eq, Ne, Lt, Le, Gt, Ge };

/// A value that is no tensor, and so has no width of its own.
struct Number {
  /// `Bool`, `Int64` for any integer, or `Float32` for any float.
  DType dtype;
  double real;
  /// The low 64 bits of an integer, which is from -2^63 to 2^64 - 1.
  uint64_t bits;
};

using Operand = std::variant<Tensor, Number>;

Tensor unary(Unary op, const Tensor& x);
Tensor binary(Binary op, const Operand& a, const Operand& b);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

}  // namespace tensorspan::elementwise
