#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

extern const Format kPyTorch;

}  // namespace tensorspan
