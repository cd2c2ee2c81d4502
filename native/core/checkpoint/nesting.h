#pragma once

#include <span>
#include <string>

#include "core/checkpoint/index.h"

/// The nesting JSON records a checkpoint's structure in the formats that hold only named tensors. The notation is
/// TensorPlay's.
namespace tensorspan {

/// Spells `root`, whose items are positions in `names`. Throws `Code::Unsupported`, with the path of keys, for a value
/// that the notation cannot hold.
std::string to_nesting_json(const Value& root, std::span<const std::string> names);

/// Parses the nesting JSON, whose items become positions in `entries`. Throws `Code::Format`, with a message fragment.
Value from_nesting_json(std::string_view json, std::span<const Entry> entries);

}  // namespace tensorspan
