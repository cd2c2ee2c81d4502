#pragma once

#include "core/checkpoint/index.h"

namespace tensorspan::mega {

/// This is MEGA's `Format::read`.
Index read(const FilePtr& file);

}  // namespace tensorspan::mega
