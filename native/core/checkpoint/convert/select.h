#pragma once

#include <span>

#include "core/checkpoint/index.h"

namespace tensorspan {

/// Removes tensors from `root`, a structure of `index`: those that match a pattern of `exclude`, and if `include` has
/// patterns, those that match none of them. Returns how many names were removed. docs/formats.md has the rules. Throws
/// `Code::InvalidArgument` for a pattern that matches nothing, and when no tensor is left.
size_t select_items(const Index& index, Value& root, std::span<const std::string> include,
                    std::span<const std::string> exclude);

}  // namespace tensorspan
