#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// Opens a file, a shard index or a model's folder, and tells its format by its content. No tensor's data is read.
Index open_checkpoint(const FormatTable& formats, const std::string& path);

}  // namespace tensorspan
