#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan::pytorch {

/// Writes the zip container, for `torch.load` with `weights_only` and `mmap`.
std::unique_ptr<FormatWriter> create_writer(Output& output, const WriteOptions& options);

}  // namespace tensorspan::pytorch
