#pragma once

#include <span>

#include "core/compute/elementwise/elementwise.h"

namespace tensorspan::elementwise {

/// Kernels have no code for a tail: they may read and write up to the next multiple of this many elements.
inline constexpr int64_t kPadding = 64;

/// A kernel works on `count` contiguous elements of each input that it takes. No input overlaps `out`.
using Kernel = void (*)(const std::byte* a, const std::byte* b, const std::byte* c, std::byte* out, int64_t count);

/// Gives an operation's kernel for inputs of `dtype`, which is neither bool nor a narrow float. Gives null if the
/// operation has none.
using FindKernel = Kernel (*)(DType dtype);

/// This rule says how the dtype of an operation's result follows from that of its operands.
enum class Gives {
  Same,
  /// Integers and bools become float32, and the other dtypes stay.
  Float,
  /// A complex dtype becomes that of its parts, and the other dtypes stay. Only unary operations have this rule.
  Real,
  /// The operation is a comparison. Only binary operations have this rule.
  Bool,
};

struct UnaryOperation {
  const char* name;
  FindKernel find_kernel;
  Gives gives = Gives::Same;
  /// Messages name this method in place of `name`, where one method chooses between several operations.
  const char* method = nullptr;
};

struct BinaryOperation {
  const char* name;
  FindKernel find_kernel;
  Gives gives = Gives::Same;
  /// This says whether arithmetic on two bools is defined.
  bool takes_bools = false;
  /// This says whether a number that the integer dtype cannot hold is refused. Otherwise it wraps, which changes no
  /// sum, difference or product.
  bool checks_range = false;
  /// This says whether the kernel takes the second operand first.
  bool swaps_operands = false;
  /// Gives a kernel of the first operand alone, where the second is a number that has one, and otherwise null.
  Kernel (*find_shortcut)(double second, DType dtype) = nullptr;
};

/// These are the rows of table.h, as compiled for one instruction set. The portable rows find every kernel, and the
/// others find only the vector forms.
struct Operations {
  std::span<const UnaryOperation> unary;
  std::span<const BinaryOperation> binary;
};

extern const Operations kPortableOperations;
extern const Operations kAvx2Operations;
extern const Operations kAvx512Operations;

/// This is `pow`'s `find_shortcut`.
Kernel power_shortcut(double exponent, DType dtype);
Kernel cube_kernel(DType dtype);
/// The kernel takes `b` where the byte in `a` is not zero, and `c` elsewhere.
Kernel select_kernel(size_t item_size);

}  // namespace tensorspan::elementwise
