#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

extern const Format kNpy;
/// The npz row detects any zip archive, so it comes after the other formats that are one.
extern const Format kNpz;

}  // namespace tensorspan
