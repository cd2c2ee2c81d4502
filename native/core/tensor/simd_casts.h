#pragma once

#include "core/tensor/converter.h"

namespace tensorspan {

/// The casts that need instructions which compilers do not choose for the loops of `elements.h`. Each gives the same
/// bits as its loop: a NaN loses its payload, or is 0 as an integer, and an integer is clamped.
struct SimdCasts {
  Converter::Pass float16_to_float32 = nullptr;
  Converter::Pass float32_to_float16 = nullptr;
  Converter::Pass float32_to_bfloat16 = nullptr;
  Converter::Pass float32_to_int32 = nullptr;
};

/// Gives those of the active instruction set. They are null for portable code.
SimdCasts simd_casts();

}  // namespace tensorspan
