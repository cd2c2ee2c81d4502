#pragma once

#include <span>

#include "core/checkpoint/index.h"

namespace tensorspan {

/// Removes from `root`, a structure of `index`, the tensors that no pattern of `include` matches, if it has any, and
/// those that one of `exclude` does. Returns how many names went. The rules are in docs/formats.md. Throws
/// `Code::InvalidArgument` for a pattern that matches nothing, and when nothing is left.
size_t select_items(const Index& index, Value& root, std::span<const std::string> include,
                    std::span<const std::string> exclude);

}  // namespace tensorspan
