#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan::mega {

/// As `Format::create`.
std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options);

}  // namespace tensorspan::mega
