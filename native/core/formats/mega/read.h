#pragma once

#include "core/checkpoint/index.h"

namespace tensorspan::mega {

/// As `Format::read`.
Index read(const FilePtr& file);

}  // namespace tensorspan::mega
