#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// Its `detect` knows only the legacy container. A zip archive is told by its members, in checkpoint/detect.cpp.
extern const Format kPyTorch;

}  // namespace tensorspan
