#pragma once

#include <optional>
#include <span>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// Gives a contiguous tensor in shared memory with the values converted. To the same dtype it is `clone`.
///
/// - To a float: rounded once, to nearest with ties to even. Overflow gives infinity, or NaN where there is none.
/// - Float to integer: truncated, and clamped to the range. NaN gives 0.
/// - Integer to integer: the low bits.
/// - To bool: whether it is non-zero. Complex to any other real type: the real part.
Tensor cast(const Tensor& source, DType dtype);

/// Casts into `out`, which has room for the result, is aligned for `dtype` and does not overlap the source. Never
/// counted.
void cast_into(const Tensor& source, DType dtype, std::byte* out);

/// Gives the index of the first value that the real float type `dtype` would do more than round: a finite one that
/// becomes infinite, or any number that becomes NaN.
std::optional<size_t> find_out_of_range(std::span<const double> values, DType dtype);

}  // namespace tensorspan
