#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan::mega {

/// This is MEGA's `Format::create`.
std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options);

}  // namespace tensorspan::mega
