#pragma once

#include <optional>

#include "core/tensor/tensor.h"

namespace tensorspan {

/// The values are in the order of src/native/reductions.ts.
enum class Reduction { Sum, Mean, Min, Max, ArgMin, ArgMax };

/// Reduces `dims`, which may count from the end, or every dim when there is no list. The result is contiguous and in
/// shared memory.
///
/// - Sums of integers and bools are int64, or uint64 from uint64, and wrap. Their means are float64.
/// - Floats narrower than float32 are added as float32 or wider, and rounded once.
/// - NaN is both the least and the greatest value. An index is the first one, row-major within the reduced dims.
/// - Over no values a sum is 0 and a mean is NaN; the others throw `Code::Shape`.
Tensor reduce(Reduction reduction, const Tensor& source, const std::optional<Dims>& dims, bool keeps_dims);

}  // namespace tensorspan
