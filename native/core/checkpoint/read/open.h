#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan {

/// Opens a file, a shard index or a model's folder, and tells its format by its content. No tensor's data is read.
Index open_checkpoint(const FormatTable& formats, const std::string& path);

/// Does the same for a file that is open already, and need have no path.
Index open_checkpoint(const FormatTable& formats, const FilePtr& file);

}  // namespace tensorspan
