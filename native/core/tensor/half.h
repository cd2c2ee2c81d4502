#pragma once

#include "core/tensor/converter.h"

namespace tensorspan {

/// Gives the processor's own conversions from float16 to float32 and back, or null where it has none. They give the
/// same bits as `Minifloat`, which drops the payload of a NaN.
Converter::Pass half_decoder();
Converter::Pass half_encoder();

}  // namespace tensorspan
