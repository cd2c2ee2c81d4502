#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// Reads versions 0.1, 1.0, 1.1, 1.2 and 2, and writes the last three. See docs/formats/ztensor.md.
extern const Format kZTensor;

}  // namespace tensorspan
