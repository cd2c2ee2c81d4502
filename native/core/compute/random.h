#pragma once

#include "core/tensor/tensor.h"

// Element i depends only on the seed and i, so the threads and the instruction set make no difference. The generator
// is Philox4x64-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"). The dtype is float16, bfloat16,
// float32 or float64; others throw `Code::DType`.
namespace tensorspan {

/// The values are uniform on [0, 1).
Tensor random_uniform(DType dtype, Dims shape, uint64_t seed);

/// The values are normal, with mean 0 and variance 1.
Tensor random_normal(DType dtype, Dims shape, uint64_t seed);

}  // namespace tensorspan
