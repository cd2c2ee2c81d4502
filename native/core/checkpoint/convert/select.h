#pragma once

#include <span>

#include "core/checkpoint/index.h"

namespace tensorspan {

/// The places where a structure has an item. A tied tensor has one for each of its names.
struct Mentions {
  std::vector<int64_t> positions;
  std::vector<std::string> names;
};

/// Numbers the items of `root`, a structure of `index`, depth first, and returns what each was.
Mentions number_mentions(const Index& index, Value& root);

/// Removes tensors from `root`, a structure of `index`: those that match a pattern of `exclude`, and if `include` has
/// patterns, those that match none of them. Returns how many names were removed. docs/converting.md has the rules.
/// Throws `Code::InvalidArgument` for a pattern that matches nothing, and when no tensor is left.
size_t select_items(const Index& index, Value& root, std::span<const std::string> include,
                    std::span<const std::string> exclude);

}  // namespace tensorspan
