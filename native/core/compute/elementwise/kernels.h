#pragma once

#include "core/compute/elementwise/elementwise.h"

namespace tensorspan::elementwise {

/// Kernels have no code for a tail: they may read and write up to the next multiple of this many elements.
inline constexpr int64_t kPadding = 64;

/// Works on `count` contiguous elements of each input that it takes. No input overlaps `out`.
using Kernel = void (*)(const std::byte* a, const std::byte* b, const std::byte* c, std::byte* out, int64_t count);

// `dtype` is the inputs', and neither bool nor a narrow float. These give null for one that the operation does not
// suit.

/// `Neg` to `Relu`.
Kernel sign_kernel(Unary op, DType dtype);
/// `Sqrt` to `GeluTanh`.
Kernel function_kernel(Unary op, DType dtype);
/// All but `Pow`, `Gt` and `Ge`.
Kernel arithmetic_kernel(Binary op, DType dtype);
Kernel power_kernel(DType dtype);
Kernel cube_kernel(DType dtype);
/// Takes `b` where the byte in `a` is not zero, and `c` elsewhere.
Kernel select_kernel(size_t item_size);

/// The same functions of float32 and float64, written for vectors.
namespace avx2 {
Kernel function_kernel(Unary op, DType dtype);
Kernel float_power_kernel();
}  // namespace avx2
namespace avx512 {
Kernel function_kernel(Unary op, DType dtype);
Kernel float_power_kernel();
}  // namespace avx512

}  // namespace tensorspan::elementwise
